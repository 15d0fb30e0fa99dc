"""File names and the directory of the third-party weights. `download.py` installs them."""

import os
from pathlib import Path

import platformdirs

YUNET = "face_detection_yunet_2023mar.onnx"
SILENT_FACE_V2 = "MiniFASNetV2.onnx"
SILENT_FACE_V1SE = "MiniFASNetV1SE.onnx"
ENCODER = "dinov2-small-int8.onnx"


def get_weights_directory() -> Path:
    """Return `EDGED_MODELS`, else the user's data directory. It need not exist."""
    override = os.environ.get("EDGED_MODELS")
    return (
        Path(override).expanduser()
        if override
        else platformdirs.user_data_path("edged") / "weights"
    )
