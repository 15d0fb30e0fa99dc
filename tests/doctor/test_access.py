from edged.config import Camera, Config, Snapshots
from edged.doctor.access import check_keys, check_permissions
from tests.harness import create_key_file


def get_grades(findings):
    return [finding.grade for finding in findings]


def test_missing_and_short_keys(tmp_path):
    key_path = create_key_file(tmp_path)
    assert get_grades(check_keys(Config())) == ["warn"]
    assert get_grades(check_keys(Config(key_file=key_path))) == ["ok"]
    key_path.write_text("hunter2")
    [finding] = check_keys(Config(key_file=key_path))
    assert finding.grade == "FAIL" and "hunter2" not in str(finding)


def test_cameras_that_share_a_key_are_named(tmp_path):
    key_path = create_key_file(tmp_path)
    cameras = (
        Camera(0, "front"),
        Camera(1, "back", key_file=key_path.copy(tmp_path / "copy")),
        Camera(2, "side", key_file=create_key_file(tmp_path, "side")),
    )
    shared, own = check_keys(Config(key_file=key_path, cameras=cameras))
    assert shared.grade == "warn" and shared.text.startswith("front, back share")
    assert own.grade == "ok"


def test_permissions(tmp_path):
    def check(**settings):
        [finding] = check_permissions(Config(**settings))
        return finding

    key_path = create_key_file(tmp_path)
    key_path.chmod(0o644)
    assert "chmod o=" in check(key_file=key_path).fix
    assert "chmod o=" in check(cameras=(Camera("clip.mp4", key_file=key_path),)).fix
    key_path.chmod(0o600)
    assert check(key_file=key_path, snapshots=Snapshots(tmp_path / "new")).grade == "ok"
    assert check(snapshots=Snapshots(key_path / "below")).grade == "FAIL"
    assert check(state_directory=key_path / "below").grade == "FAIL"
    assert check(key_file=tmp_path / "absent").grade == "FAIL"
