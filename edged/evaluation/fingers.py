"""Evaluating fingerprint models, in LivDet's terms, by the judge that the daemon uses."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from edged.datasets.layouts import read_splits
from edged.datasets.recording import Split
from edged.errors import EdgedError
from edged.evaluation.protocols import build_cross_dataset_splits
from edged.evaluation.report import MAIN_TABLE, Report
from edged.fingerprint import ScanJudge
from edged.inference.model import Model
from edged.metrics.rates import ErrorRates, Trial
from edged.metrics.tables import (
    Table,
    build_scan_rate_table,
    format_label,
    format_percent,
)
from edged.training.fingerprint.data import (
    find_fingers,
    format_exclusion_note,
    map_scans,
    match_sensor,
    select_training_fingers,
)
from edged.training.fingerprint.trainer import FingerprintSettings, FingerprintTraining

ALL, KNOWN, UNKNOWN = "all", "known materials", "unknown materials"
JSON_KEYS = {
    "live": "live",
    "attacks": "spoofs",
    "bpcer": "ferrlive",
    "apcer": "ferrfake",
    "hter": "ace",
    "accuracy": "accuracy",
    "eer": "eer",
    "bpcer_interval": "ferrlive_interval",
    "apcer_interval": "ferrfake_interval",
    "hter_interval": "ace_interval",
    "apcer_by_attack": "ferrfake_by_material",
    "bpcer_at_apcer": "ferrlive_at_ferrfake",
    "live_unjudged": "live_unjudged",
    "attacks_unjudged": "spoofs_unjudged",
}
"""The JSON key of each field of `ErrorRates`."""


class ScanReport(Report):
    rate_names = "Ferrfake", "Ferrlive"

    def format_json(self) -> str:
        def rename_fields(figures: ErrorRates) -> dict[str, Any]:
            return {name: getattr(figures, field) for field, name in JSON_KEYS.items()}

        rows = [
            {
                "name": row.name,
                "overall": rename_fields(row.overall),
                "groups": {name: rename_fields(figures) for name, figures in row.groups.items()},
            }
            for row in self.rows
        ]
        return msgspec.json.encode({"method": self.method, "rows": rows}).decode()

    def build_tables(self) -> Iterator[Table]:
        title = f"{MAIN_TABLE} (%, with 95% intervals by finger)"
        yield build_scan_rate_table(title, {row.name: row.overall for row in self.rows})
        for row in self.rows:
            if len(row.groups) > 1:
                yield build_scan_rate_table(f"Each sensor (%): {row.name}", row.groups)
        overall = self.rows[0].overall
        if len(materials := overall.apcer_by_attack) > 1:
            rates = [
                [format_label(material), format_percent(rate)]
                for material, rate in materials.items()
            ]
            yield Table("Each material (%)", ["", "Ferrfake"], rates)
        fractions = {
            "live not\njudged": overall.live_unjudged,
            "spoofs not\njudged": overall.attacks_unjudged,
        }
        for limit, rate in overall.bpcer_at_apcer.items():
            fractions[f"Ferrlive at\nFerrfake {100 * float(limit):g}"] = rate
        cells = [ALL, *map(format_percent, fractions.values())]
        yield Table("Unjudged scans, and other thresholds (%)", ["", *fractions], [cells])


def build_fingerprint_splits(
    data: Path, layout: str | None, protocol: int | None, sensor: str | None,
    train_on: Path | None, train_layout: str | None,
) -> list[Split]:  # fmt: skip
    """One round for each sensor of LivDet, or one for a directory of scans."""
    for name in {layout, train_layout} - {None, "livdet"}:
        raise EdgedError(f"the only layout of fingerprints is livdet, not {name!r}")
    splits = read_splits(layout, data, protocol) if layout else [Split("", [], find_fingers(data))]
    # With only the training set in LivDet's layout, it is that which has several sensors.
    if sensor and (layout or not train_layout):
        selected_sensor = match_sensor(
            sensor, sorted({r.camera for split in splits for r in split.test})
        )
        splits = [
            s._replace(test=[r for r in s.test if r.camera == selected_sensor]) for s in splits
        ]
        splits = [split for split in splits if split.test]
    if not train_on:
        return splits
    training = select_training_fingers(train_on, train_layout, sensor if train_layout else None)
    return build_cross_dataset_splits(training, splits, train_on)


def evaluate_fingerprints(
    splits: list[Split],
    subject: Model | FingerprintSettings,
    report: Report,
    weights: Path | None = None,
) -> None:
    """Test a model on every split, or one that is trained on each with these settings.

    `weights` is the encoder's directory, if it is not the default one.
    """
    trials: dict[str, list[Trial]] = {ALL: [], KNOWN: [], UNKNOWN: []}
    notes = []
    for split in splits:
        if isinstance(subject, Model):
            model = subject
        else:
            training = FingerprintTraining(split.train, subject)
            model = training.fit_model(validate=False)
            notes += [f"Training: {note}" for note in training.notes]
        # An unreadable spoof is left out, since counting it as rejected would lower the error rate.
        judged, unreadable = map_scans(ScanJudge(model, weights).analyze_image, split.test)
        notes += [f"Testing: {note}" for note in format_exclusion_note(unreadable)]
        split_trials = [Trial(finger.camera, finger, verdict) for finger, _, verdict in judged]
        _validate_sensor_sizes(split_trials, model)
        trials[ALL] += split_trials
        materials_tested = {t.recording.attack for t in split_trials} - {""}
        known = materials_tested & set(model.sensor.materials)
        for name, materials in ((KNOWN, known), (UNKNOWN, materials_tested - known)):
            if materials:
                trials[name] += [
                    t for t in split_trials if t.recording.live or t.recording.attack in materials
                ]
    if not trials[KNOWN] + trials[UNKNOWN]:
        notes.append(
            "No directory names a material, so known and unknown ones are not distinguished."
        )
    report.method = "\n".join([report.method, *notes])
    for name, split_trials in trials.items():
        if split_trials:
            report.add_row(MAIN_TABLE, name, split_trials)


def _validate_sensor_sizes(trials: list[Trial], model: Model) -> None:
    for group in dict.fromkeys(trial.group for trial in trials):
        if all(t.verdict.reason == "wrong_sensor" for t in trials if t.group == group):
            raise EdgedError(
                f"the model is for scans of {model.sensor.width}x{model.sensor.height}, and none"
                + (f" of {group!r} has that size; see --sensor" if group else " has that size")
            )
