import pytest

from edged.datasets.directories import find_recordings, read_recording, select_frames
from edged.errors import EdgedError
from tests.images import get_live_still, write_still_frames, write_video


def test_clips_stills_and_directories_at_any_depth_and_in_any_case(tmp_path):
    write_still_frames(tmp_path / "site" / "Tür 1" / "LIVE" / "monday", get_live_still(), 3)
    write_still_frames(tmp_path / "site" / "Tür 1" / "Spoof", get_live_still(), 2)
    write_video(tmp_path / "site" / "Tür 1" / "Spoof" / "phone" / "a.AVI", [get_live_still()] * 4)
    write_still_frames(tmp_path / "unsorted", get_live_still(), 1)
    (tmp_path / "site" / "Tür 1" / "LIVE" / "Thumbs.db").write_text("")
    (tmp_path / "site" / "loop").symlink_to(tmp_path)
    found = [(r.name, r.camera, r.live, r.attack, len(r.files)) for r in find_recordings(tmp_path)]
    assert found == [
        ("site/Tür 1/LIVE/monday", "site/Tür 1", True, "", 3),
        ("site/Tür 1/Spoof", "site/Tür 1", False, "", 2),
        ("site/Tür 1/Spoof/phone/a.AVI", "site/Tür 1", False, "phone", 1),
    ]


def test_a_recording_under_both_labels_is_refused(tmp_path):
    write_still_frames(tmp_path / "live" / "spoof", get_live_still(), 1)
    with pytest.raises(EdgedError, match="both a live and a spoof"):
        find_recordings(tmp_path)


def test_frames_are_spaced_evenly_over_a_cameras_recordings(tmp_path):
    write_still_frames(tmp_path / "live" / "a", get_live_still(), 7)
    write_video(tmp_path / "live" / "b.avi", [get_live_still()] * 6)
    write_still_frames(tmp_path / "spoof" / "a", get_live_still(), 2)
    recordings = find_recordings(tmp_path)
    assert select_frames(recordings, lambda _: 5) == [[0, 3, 6], [2, 5], [0, 1]]
    assert select_frames(recordings, lambda _: 5, min_count=3)[1] == [0, 2, 5]
    assert [index for index, _, _ in read_recording(recordings[1], [2, 5])] == [2, 5]
