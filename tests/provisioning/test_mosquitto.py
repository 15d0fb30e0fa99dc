"""The generated settings, users and ACL, on a real Mosquitto."""

import contextlib
import subprocess
import sys

import pytest
import tomlkit

from edged.client import Client, EdgedError, Rejected, Verifier
from edged.config import load_config, override_fields, read_secret
from edged.provisioning import mosquitto
from tests.broker import Mosquitto, wait_until
from tests.command import run_edged
from tests.harness import FakeDoor


class Site:
    """The result of `edged init` for the cameras `front` and `back`, and its broker."""

    def __init__(self, directory, broker):
        self.directory, self.broker = directory, broker
        self.config_path = directory / "edged.toml"

    def load_controller(self, name):
        return load_config(self.directory / "controllers" / name / "controller.toml")

    def subscribe(self, username, topic="#"):
        path = self.directory / "passwords" / username
        if username == "edged":
            path = self.directory / "mqtt-password"
        elif name := username.partition("controller-")[2]:
            path = self.directory / "controllers" / name / "mqtt-password"
        return self.broker.subscribe(topic, login=(username, read_secret(path)))


@pytest.fixture
def site(tmp_path, sample):
    broker, directory = Mosquitto(tmp_path), tmp_path / "site"
    sources = [f"--source=front={sample}/cam05/live/s00", f"--source=back={sample}/cam05/spoof/s01"]
    result = run_edged("init", "--directory", directory, "--broker-port", broker.port, *sources)
    assert result.exit_code == 0, result.output
    settings = (directory / "mosquitto" / mosquitto.SETTINGS_NAME).read_text().splitlines()
    broker.settings = [line for line in settings if not line.startswith("listener")]  # loopback
    with broker:
        yield Site(directory, broker)


@contextlib.contextmanager
def run_daemon(config_path):
    document = tomlkit.parse(config_path.read_text())
    document["view"].update(host="127.0.0.1", port=0)
    for camera in document["camera"]:
        camera["loop"] = True
    config_path.write_text(tomlkit.dumps(document))
    with subprocess.Popen(
        [sys.executable, "-m", "edged", "run", "--config", config_path]
    ) as daemon:
        try:
            yield
        finally:
            daemon.terminate()


def test_daemon_controllers_and_home_assistant_work_with_two_cameras(site, weights):
    home_assistant, frigate = site.subscribe("homeassistant"), site.subscribe("frigate")
    watch_command = [sys.executable, "-m", "edged", "watch", "--config", site.config_path]
    with run_daemon(site.config_path), contextlib.ExitStack() as stack:
        watch = stack.enter_context(subprocess.Popen(watch_command, stdout=subprocess.PIPE))
        stack.callback(watch.terminate)
        for name in ("front", "back"):
            home_assistant.wait_for_availability("online", name)
            home_assistant.wait_for_verdict(name)
            controller = site.load_controller(name)
            answer = Client(controller.broker, controller.key_file).ask(name)
            assert (answer.camera, answer.reason) == (name, "not_calibrated")
            assert run_edged("ask", name, "--config", site.config_path).exit_code == 1
            for line in watch.stdout:
                assert b"not signed" not in line
                if name.encode() in line and b"score" in line:
                    break
            else:
                pytest.fail(f"`edged watch` showed no verdict of {name}")
        discovery_topic = "homeassistant/device/edged_back/config"
        home_assistant.publish("homeassistant/status", "online")
        wait_until(lambda: len(home_assistant.get_payloads(discovery_topic)) == 2)

        front = site.load_controller("front")
        with pytest.raises(EdgedError, match="no answer"):
            Client(front.broker, site.load_controller("back").key_file).ask("back", timeout=0.1)
    back_verdict = home_assistant.get_payloads("edged/back/verdict")[0]
    with pytest.raises(Rejected, match="not signed"):
        Verifier(front.key_file).verify("back", back_verdict)
    assert frigate.messages == []


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_crop_reaches_only_the_controller_that_asked(site, protocol):
    config, controller = load_config(site.config_path), site.load_controller("front")
    others = [site.subscribe(username) for username in ("homeassistant", "controller-back")]
    daemon_broker = override_fields(config.broker, protocol=protocol)
    with FakeDoor(daemon_broker, config.cameras[0].key_file, "front"):
        client = Client(override_fields(controller.broker, protocol=protocol), controller.key_file)
        assert client.ask("front", crop=True).crop
        assert client.ask("front").live
        others[0].wait_for_verdict("front", verdict="live")
    assert not any(b"crop" in message.payload for message in others[0].messages)
    assert others[1].messages == []


def test_only_the_expected_users_can_write_each_topic(site):
    expected_writers = {
        "edged/front/verdict": ["edged"],
        "edged/front/answer/controller-front/1": ["edged"],
        "edged/front/availability": ["edged"],
        "edged/front/prompt": ["edged"],
        "edged/front/request": ["edged", "controller-front"],
        "edged/back/request": ["edged", "controller-back"],
        "frigate/tracked_object_update": ["frigate"],
    }
    usernames = ("edged", "controller-front", "controller-back", "frigate", "homeassistant")
    readers = {"edged": site.subscribe("edged"), "frigate": site.subscribe("frigate")}
    for username in usernames:
        client = site.subscribe(username, "nothing")
        for topic in expected_writers:
            client.publish(topic, username, qos=1).wait_for_publish()
    for reader, topic in zip(readers.values(), ("edged/front/end", "frigate/end"), strict=True):
        reader.publish(topic, "")
        wait_until(lambda reader=reader, topic=topic: reader.get_payloads(topic))
    writers = {
        topic: [payload.decode() for payload in readers[topic.split("/")[0]].get_payloads(topic)]
        for topic in expected_writers
    }
    assert writers == expected_writers


def test_anonymous_client_is_refused(site):
    with pytest.raises(EdgedError, match="refuse"):
        Client(site.broker.url, site.load_controller("front").key_file).ask("front")


def test_settings_for_the_nano_use_only_options_of_mosquitto_1_4(tmp_path):
    lines = mosquitto.build_settings(tmp_path, 1883, (1, 4)).splitlines()
    options = {line.split()[0] for line in lines if not line.startswith("#")}
    assert options == {
        "listener", "allow_anonymous", "password_file", "acl_file", "message_size_limit",
    }  # fmt: skip
