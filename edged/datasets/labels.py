"""The labels of a recording, and how its path encodes them."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edged.errors import EdgedError

CLASS_DIRECTORIES = {"live": True, "spoof": False}
DEFAULT_ATTACK = "other"
MAX_LABEL_LENGTH = 40
MAX_LISTED_NAMES = 5

# `person-alice_...` as `edged record` writes it, `p07_...`, and NUAA's `0007-session01`.
_PERSON_PATTERN = re.compile(r"person[-_]([^_]+)|((?:person|p)\d+)(?![^\W_])|(\d+)-session\d")


class Label(NamedTuple):
    """`person` is who is shown, and `attack` the attack type. Either is empty if unknown."""

    live: bool
    person: str = ""
    attack: str = ""

    @property
    def kind(self) -> str:
        return "live" if self.live else "spoof"

    def build_path(self, stem: str) -> Path:
        """Return the recording's path below its camera's directory. `stem` has no underscore."""
        return Path(self.kind, self.attack, f"person-{self.person}_{stem}" if self.person else stem)


def normalize_label(text: str) -> str:
    """Return `text` in the form in which labels are compared."""
    return unicodedata.normalize("NFC", text).strip().casefold()


def parse_label(kind: str, person: str | None = None, attack: str | None = None) -> Label:
    """Validate a user's input. `kind` is "live" or "spoof". Raises EdgedError."""
    if (live := CLASS_DIRECTORIES.get(normalize_label(kind))) is None:
        raise EdgedError(f"the kind must be live or spoof, got {kind[:MAX_LABEL_LENGTH]!r}")
    if live and attack:
        raise EdgedError("an attack type goes with spoof, not with live")
    # An underscore ends the person's label in a name.
    person = _validate_component("person", person, "alice").replace("_", "-") if person else ""
    attack = "" if live else _validate_component("attack", attack or DEFAULT_ATTACK, "phone")
    if parse_person([attack]):
        raise EdgedError(f"the attack type {attack!r} would be read as a person: use another word")
    return Label(live, person, attack)


def parse_person(names: Sequence[str]) -> str:
    """Return the person's label from the first of `names` that starts with one, or ""."""
    for name in names:
        if match := _PERSON_PATTERN.match(normalize_label(name)):
            return match[match.lastindex or 0]
    return ""


def format_names(names: Sequence[str]) -> str:
    """Quote the first MAX_LISTED_NAMES names, and count the rest."""
    remainder = len(names) - MAX_LISTED_NAMES
    listed = ", ".join(map(repr, names[:MAX_LISTED_NAMES]))
    return f"{listed} and {remainder} more" if remainder > 0 else listed


def _validate_component(field: str, text: str, example: str) -> str:
    text = normalize_label(text)
    is_name = re.fullmatch(rf"[^./\\][^/\\]{{0,{MAX_LABEL_LENGTH - 1}}}", text)
    if not is_name or not text.isprintable() or text in CLASS_DIRECTORIES or text == "__macosx":
        raise EdgedError(
            f"the {field} becomes a directory name: use a word such as {example}, of at most"
            f" {MAX_LABEL_LENGTH} characters"
        )
    return text
