from edged.config import Broker, Config
from edged.doctor.broker import check_broker
from tests.broker import Mosquitto, write_password_file


def test_wrong_password_fails_and_is_not_printed(tmp_path):
    with Mosquitto(tmp_path, write_password_file(tmp_path / "users", door="right")) as broker:
        urls = [broker.url.replace("//", f"//door:{word}@") for word in ("right", "hunter2")]
        findings = [finding for url in urls for finding in check_broker(Config(broker=Broker(url)))]
    assert [finding.grade for finding in findings] == ["ok", "FAIL"]
    assert "hunter2" not in str(findings)
