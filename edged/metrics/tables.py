"""Error rates as text tables."""

from typing import NamedTuple

from tabulate import tabulate

from edged.metrics.rates import ErrorRates, Interval


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def render(self, style: str) -> str:
        aligned = ["left"] + ["right"] * (len(self.header) - 1)
        return tabulate(self.rows, self.header, style, disable_numparse=True, colalign=aligned)


def build_scan_rate_table(title: str, rates_by_name: dict[str, ErrorRates]) -> Table:
    """LivDet's Ferrlive, Ferrfake and ACE are the BPCER, the APCER and their mean."""
    header = ["", "live", "spoofs", "Ferrlive", "Ferrfake", "ACE", "accuracy", "EER"]
    rows = [
        [
            format_label(name),
            *map(str, (rates.live, rates.attacks)),
            *map(
                format_percent,
                (rates.bpcer, rates.apcer),
                (rates.bpcer_interval, rates.apcer_interval),
                strict=False,
            ),
            format_percent(rates.hter, rates.hter_interval),
            *map(format_percent, (rates.accuracy, rates.eer)),
        ]
        for name, rates in rates_by_name.items()
    ]
    return Table(title, header, rows)


def format_percent(fraction: float | None, interval: Interval = None) -> str:
    if fraction is None:
        return "-"
    span = f" ({100 * interval[0]:.1f}-{100 * interval[1]:.1f})" if interval else ""
    return f"{100 * fraction:.1f}{span}"


def format_label(name: str) -> str:
    """Escape a directory name that contains terminal control characters."""
    return name if name.isprintable() else ascii(name)
