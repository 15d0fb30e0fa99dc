"""The results of an evaluation, and their tables."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct

from edged.evaluation.attempts import AttemptSummary
from edged.metrics.rates import ErrorRates, Trial, Trials
from edged.metrics.tables import Table, format_label, format_percent

MAIN_TABLE = "Error rates"
"""The table whose rows also get curves, and figures by group."""


class Row(Struct):
    table: str
    name: str
    overall: ErrorRates
    groups: dict[str, ErrorRates]


class AttemptRow(Struct):
    name: str
    overall: AttemptSummary
    pooled: AttemptSummary
    groups: dict[str, AttemptSummary]


class Report:
    """`apcers` are the fractions of accepted attacks at which to give the BPCER."""

    rate_names = "APCER", "BPCER"

    def __init__(self, method: str, apcers: Sequence[float]) -> None:
        self.method, self.apcers = method, apcers
        self.rows: list[Row] = []
        self.attempts: list[AttemptRow] = []
        self.curves: dict[str, Trials] = {}

    def add_row(self, table: str, name: str, trials: Iterable[Trial]) -> None:
        trials = list(trials)
        columns = Trials(trials)
        groups = {
            group: Trials(t for t in trials if t.group == group).compute_error_rates(self.apcers)
            for group in dict.fromkeys(trial.group for trial in trials)
        }
        self.rows.append(Row(table, name, columns.compute_error_rates(self.apcers), groups))
        if table == MAIN_TABLE and columns.live.any() and not columns.live.all():
            self.curves[name] = columns

    def format_json(self) -> str:
        results = {"method": self.method, "rows": self.rows, "attempts": self.attempts}
        return msgspec.json.encode(results).decode()

    def format_text(self) -> str:
        tables = (f"{table.title}\n{table.render('simple')}" for table in self.build_tables())
        return "\n\n".join([self.method, *tables])

    def build_tables(self) -> Iterator[Table]:
        main = [row for row in self.rows if row.table == MAIN_TABLE]
        has_intervals = any(r.overall.apcer_interval or r.overall.bpcer_interval for r in main)
        unit = "%, with 95% intervals" if has_intervals else "%"
        yield self._build_rate_table(f"{MAIN_TABLE} ({unit})", {r.name: r.overall for r in main})
        yield _build_verdict_table("Verdicts (%)", main)
        for row in main[:1]:
            if len(row.groups) > 1:
                yield self._build_rate_table(f"Each camera or round (%): {row.name}", row.groups)
            if len(kinds := row.overall.apcer_by_attack) > 1:
                rates = [[format_label(kind), format_percent(rate)] for kind, rate in kinds.items()]
                yield Table(f"Each attack type (%): {row.name}", ["", "APCER"], rates)
        for title in dict.fromkeys(row.table for row in self.rows if row.table != MAIN_TABLE):
            yield _build_verdict_table(
                f"{title} (%)", [row for row in self.rows if row.table == title]
            )
        if self.attempts:
            title = "Played through the vote (counts, and %)"
            yield _build_attempt_table(title, {row.name: row.overall for row in self.attempts})
        if any(len(row.groups) > 1 for row in self.attempts):
            title = "The same, pooled over attempts instead of averaged over cameras"
            yield _build_attempt_table(title, {row.name: row.pooled for row in self.attempts})

    def _build_rate_table(self, title: str, rows_by_name: dict[str, ErrorRates]) -> Table:
        limits = [f"BPCER at\nAPCER {100 * limit:g}" for limit in self.apcers]
        header = ["", "live", "attacks", "APCER", "BPCER", "HTER", "worst\nAPCER", "ACER", "EER"]
        rows = [
            [
                format_label(name),
                str(f.live),
                str(f.attacks),
                format_percent(f.apcer, f.apcer_interval),
                format_percent(f.bpcer, f.bpcer_interval),
                format_percent(f.hter, f.hter_interval),
                *map(format_percent, (f.worst_apcer, f.acer, f.eer)),
                *(format_percent(f.bpcer_at_apcer.get(f"{limit:g}")) for limit in self.apcers),
            ]
            for name, f in rows_by_name.items()
        ]
        return Table(title, header + limits, rows)


def _build_verdict_table(title: str, rows: list[Row]) -> Table:
    columns = {
        "APCER": "apcer",
        "BPCER": "bpcer",
        "HTER": "hter",
        "live called\nspoof": "live_called_spoof",
        "live not\njudged": "live_unjudged",
        "attacks not\njudged": "attacks_unjudged",
        "APCER among\njudged": "apcer_among_judged",
    }
    cells = [
        [r.name, *(format_percent(getattr(r.overall, f)) for f in columns.values())] for r in rows
    ]
    return Table(title, ["", *columns], cells)


def _build_attempt_table(title: str, rows_by_name: dict[str, AttemptSummary]) -> Table:
    def format_seconds(value: float | None) -> str:
        return "-" if value is None else f"{value:.2f}"

    header = ["", "live", "live\nin 2 s", "live\never", "called\nspoof", "median s\nto live",
              "attacks", "ever\nlive", "only\nafter 5 s", "median s\nto spoof"]  # fmt: skip
    cells = [
        [
            name,
            str(t.live),
            *map(format_percent, (t.live_in_time, t.live_ever, t.live_called_spoof)),
            format_seconds(t.median_seconds_to_live),
            str(t.attacks),
            *map(format_percent, (t.attacks_passed, t.attacks_passed_late)),
            format_seconds(t.median_seconds_to_spoof),
        ]
        for name, t in rows_by_name.items()
    ]
    return Table(title, header, cells)
