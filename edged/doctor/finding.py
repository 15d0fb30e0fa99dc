"""The result of a check."""

from collections.abc import Iterator
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """With "FAIL" the daemon cannot give verdicts; with "warn" it runs, but degraded."""

    grade: Literal["ok", "warn", "FAIL"]
    text: str
    fix: str = ""


type Findings = Iterator[Finding]
