"""Checks of the third-party weights and the configured models."""

import os
import shlex

from edged.config import Camera, Config, override_fields
from edged.doctor.finding import Finding, Findings
from edged.doctor.libraries import describe_corrupt_cache
from edged.doctor.service import WARNINGS
from edged.errors import EdgedError
from edged.inference import download, weights
from edged.service.models import Models

CALIBRATION_FIX = "calibrate in the console, or with `edged record` and `edged train`"


def check_weights(config: Config) -> Findings:
    directory = config.weights or weights.get_weights_directory()
    fix = f"run `EDGED_MODELS={shlex.quote(str(directory))} edged models fetch` as its owner"
    uses_yunet, uses_minifasnet = config.detector != "cascade", config.second_opinion is not False
    required = [
        file
        for file in download.PASSIVE_FILES
        if (uses_yunet if file.name == weights.YUNET else uses_minifasnet)
    ]
    missing = [file.name for file in required if not os.access(directory / file.name, os.R_OK)]
    corrupt = [
        file.name
        for file in required
        if file.name not in missing and not download.is_intact(file, directory)
    ]
    if corrupt:
        yield Finding("FAIL", f"wrong SHA-256 in {directory}: {', '.join(corrupt)}", fix)
    if missing:
        yield Finding("FAIL", f"missing in {directory}: {', '.join(missing)}", fix)
    if not (missing or corrupt):
        yield Finding("ok", f"intact in {directory}" if required else "the config uses none")
    if not download.is_intact(download.ENCODER_FILE, directory):
        yield Finding("warn", f"calibration needs an intact {weights.ENCODER} in {directory}", fix)


def check_models(config: Config) -> Findings:
    if not (config.cameras or config.scanners):
        config = override_fields(config, cameras=(Camera(0),))
    try:
        models = Models.load(config)
    except EdgedError as error:
        yield Finding("FAIL", str(error), "correct `model` in the config, or train it again")
    except Exception as error:
        yield describe_corrupt_cache(error)
    else:
        for camera in config.cameras:
            analyzer = models.analyzers[camera.name]
            mismatch = analyzer.model.get_binding_mismatch(
                camera.name, None, camera.rotate, camera.flip, len(config.cameras)
            )
            if mismatch and analyzer.model.calibrated:
                yield Finding("warn", f"{camera.name}: {mismatch}", WARNINGS["binding_mismatch"][1])
            else:
                yield describe_model(camera.name, analyzer.id, not mismatch)
        for name, judge in models.scan_judges.items():
            yield describe_model(name, judge.model.id, judge.model.calibrated)


def describe_model(name: str, model_id: str, is_calibrated: bool) -> Finding:
    if is_calibrated:
        return Finding("ok", f"{name}: model {model_id} is calibrated")
    text = f"{name}: model {model_id} is not calibrated, so it cannot open a door by itself"
    return Finding("warn", text, CALIBRATION_FIX)
