"""What a camera's recordings must contain before a model is fitted on them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from edged.datasets.labels import normalize_label
from edged.datasets.library import MIN_ATTACK_TYPES, MIN_LIVE_GROUPS, get_group
from edged.datasets.recording import Recording

MIN_USABLE_FRAMES = 10
"""A live group or an attack type with fewer does not count."""


def get_attack_type(recording: Recording) -> str:
    """Return the key that validation holds out together: the type, else the recording."""
    return normalize_label(recording.attack) or f"/{recording.name}"


def count_groups(
    recordings: Sequence[Recording], frame_counts: Mapping[str, float] | None = None
) -> tuple[int, int]:
    """Return the numbers of live groups and of attack types.

    With `frame_counts`, the usable frames by recording name, only those with enough frames count.
    """
    totals: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    for recording in recordings:
        key = get_group(recording) if recording.live else get_attack_type(recording)
        count = MIN_USABLE_FRAMES if frame_counts is None else frame_counts.get(recording.name, 0)
        totals[recording.live][key] += round(count)
    live_groups, attack_types = (
        sum(total >= MIN_USABLE_FRAMES for total in totals[live].values()) for live in (True, False)
    )
    return live_groups, attack_types


def list_missing_data(
    recordings: Sequence[Recording], frame_counts: Mapping[str, float] | None = None
) -> list[str]:
    """Return one instruction per requirement that a camera does not meet."""
    by_camera = defaultdict(list)
    for recording in recordings:
        by_camera[recording.camera].append(recording)
    usable = "" if frame_counts is None else f" with {MIN_USABLE_FRAMES} or more usable frames"
    steps = []
    for camera, members in by_camera.items():
        location = f" at {camera!r}" if camera else ""
        live_groups, attack_types = count_groups(members, frame_counts)
        if live_groups < MIN_LIVE_GROUPS:
            steps.append(
                f"Record more live people{location}: it takes {MIN_LIVE_GROUPS}{usable}, and the"
                f" recordings have {live_groups}."
            )
        if attack_types < MIN_ATTACK_TYPES:
            steps.append(
                f"Record more attack types{location}, such as a print, a phone and a large screen:"
                f" it takes {MIN_ATTACK_TYPES}{usable}, and the recordings have {attack_types}."
            )
    return steps
