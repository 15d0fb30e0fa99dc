import cv2
import pytest

from edged.demo import scene
from tests.broker import Mosquitto
from tests.command import get_error_line, run_edged
from tests.harness import create_key_file


def test_exit_status_is_1_only_if_a_check_fails(tmp_path, weights):
    cv2.imwrite(str(tmp_path / "door.png"), scene.render_frame("empty", 0))
    create_key_file(tmp_path).chmod(0o640)
    config_path = tmp_path / "edged.toml"
    with Mosquitto(tmp_path) as broker:
        config_path.write_text(
            f'key_file = "key"\nsecond_opinion = true\nbroker.url = "{broker.url}"\n'
            '[[camera]]\nsource = "door.png"\n'
        )
        result = run_edged("doctor", "--config", config_path)
    grades = {line[6:].split()[0]: line[:4] for line in reversed(result.stdout.splitlines())}
    assert result.exit_code == 0, result.stdout
    assert {grades[name] for name in ("weights", "key", "broker", "camera")} == {"ok  "}
    assert grades["model"] == "warn"
    result = run_edged("doctor", "--config", config_path, "broker")
    assert result.exit_code == 1 and "fix: start a broker" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["lens"], "'lens'"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--broker", "x"], "URL"),
    ],
)
def test_bad_input_is_a_one_line_error(arguments, expected_text):
    assert expected_text in get_error_line("doctor", *arguments)
