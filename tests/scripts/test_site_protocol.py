import pytest

from edged.datasets.recording import Recording
from scripts.site_protocol import generate_splits

RECORDINGS = [
    Recording(f"{attack}/{person}", (), not attack, attack=attack, person=f"p{person}")
    for attack in ("", "print", "phone", "screen")
    for person in range(8)
]


@pytest.mark.parametrize(
    ("protocol", "split_count", "person_count"),
    [("half", 2, 4), ("household", 8, 3), ("new-attack", 6, 4)],
)
def test_no_person_is_on_both_sides(protocol, split_count, person_count):
    splits = list(generate_splits(RECORDINGS, protocol))
    assert len(splits) == split_count
    for split in splits:
        seen, tested = ({recording.person for recording in side} for side in split)
        assert (len(seen), len(seen | tested), seen & tested) == (person_count, 8, set())
        seen, tested = ({recording.attack for recording in side} - {""} for side in split)
        assert (len(seen), len(seen & tested)) == ((2, 0) if protocol == "new-attack" else (3, 3))
