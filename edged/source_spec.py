"""Classifying and redacting the `source` of a camera. A URL may contain credentials."""

import re

from edged.errors import SourceError

RTSP_SCHEMES = ("rtsp:", "rtsps:")
HTTP_SCHEMES = ("http:", "https:")

V4L2_SPEC = re.compile(r"[0-9]{1,3}|/dev/.+")
CSI_SPEC = re.compile(r"(picamera|argus)(?::([0-9]))?")
_UNAMBIGUOUS_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]*://)(?P<login>[^/?#]*@)?"
    r"(?P<host>(?:[\w.-]+|\[[0-9a-f:.]+\])(?::[0-9]+)?)(?P<path>[/?][^@]*)?",
    re.IGNORECASE,
)


def is_local(spec: str) -> bool:
    """Whether the source is a device of this machine, which one process at a time can hold."""
    return bool(V4L2_SPEC.fullmatch(spec) or CSI_SPEC.fullmatch(spec))


def is_camera(spec: str) -> bool:
    """Whether `spec` names a camera. Any URL does, so that no file error quotes its password."""
    return is_local(spec) or is_url(spec)


def is_url(spec: str) -> bool:
    """Whether `spec` resembles a URL. A mistyped one counts, since it contains the password too."""
    return "://" in spec or spec.strip().lower().startswith(RTSP_SCHEMES + HTTP_SCHEMES)


def redact_source(spec: str) -> str:
    """Return the source in a form that may be logged.

    Of a URL only the scheme, host and port remain: cameras also take passwords in the path.
    """
    if not is_url(spec):
        return spec
    match = _UNAMBIGUOUS_URL.fullmatch(spec)
    if not match:
        return "***"
    login = "***@" if match["login"] else ""
    return f"{match['scheme']}{login}{match['host']}{'/...' if match['path'] else ''}"


def validate_url(url: str) -> str:
    """Return `url`. Raises `SourceError` if its scheme is unsupported or its host is ambiguous."""
    if not (
        _UNAMBIGUOUS_URL.fullmatch(url) and url.lower().startswith(RTSP_SCHEMES + HTTP_SCHEMES)
    ):
        raise SourceError(
            f"{redact_source(url)}: expected rtsp:// or http://[user:password@]host[:port]/path, "
            "with / ? # @ in a password written as %2F %3F %23 %40"
        )
    return url
