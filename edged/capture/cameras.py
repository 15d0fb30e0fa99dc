"""Opening the camera type that a source specification names."""

from edged.capture.source import Source
from edged.source_spec import CSI_SPEC, HTTP_SCHEMES, V4L2_SPEC


def open_camera(spec: str) -> Source:
    """Open `0`, `/dev/video0`, `picamera[:N]`, `argus[:N]`, `rtsp://...` or `http://...`."""
    if csi := CSI_SPEC.fullmatch(spec):
        from edged.capture.argus import ArgusSource
        from edged.capture.picamera import PiCameraSource

        return (PiCameraSource if csi[1] == "picamera" else ArgusSource)(int(csi[2] or 0))
    if V4L2_SPEC.fullmatch(spec):
        from edged.capture.v4l2 import V4l2Source

        return V4l2Source(spec)
    from edged.capture.network import MjpegSource, RtspSource  # PyAV takes 14 MB.

    return (MjpegSource if spec.lower().startswith(HTTP_SCHEMES) else RtspSource)(spec)
