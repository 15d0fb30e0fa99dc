"""A real Mosquitto on loopback, and a subscriber that records what it receives."""

import getpass
import json
import signal
import socket
import subprocess
import threading
import time
from typing import NamedTuple

import paho.mqtt.client as mqtt

from tests import requirements

WAIT_TIMEOUT = 120
"""Seconds before a wait fails: enough for a first JIT compilation on a busy machine."""


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, description="the condition", timeout=WAIT_TIMEOUT):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.01)
    return value


class Mosquitto:
    """`with Mosquitto(tmp_path) as broker:` runs one. `settings` are lines of mosquitto.conf."""

    def __init__(self, directory, *settings):
        self.directory, self.settings = directory, settings
        self.port = find_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        self._subscribers = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        for subscriber in self._subscribers:
            subscriber.close()

    def start(self):
        path = self.directory / "mosquitto.conf"
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1"]
        lines += ["set_tcp_nodelay true", *(self.settings or ["allow_anonymous true"])]
        path.write_text("\n".join(lines) + "\n")
        with (self.directory / "mosquitto.log").open("a") as log:
            self.process = subprocess.Popen(
                [requirements.require_program("mosquitto"), "-c", path], stderr=log
            )
        wait_until(self._is_listening, "Mosquitto")

    def _is_listening(self):
        assert self.process.poll() is None, (self.directory / "mosquitto.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def subscribe(self, topic="#", **options):
        """Return a `Subscriber` that is closed with the broker."""
        self._subscribers.append(Subscriber(self.port, topic, **options))
        return self._subscribers[-1]


def write_password_file(path, **passwords):
    """Write the users' passwords to `path`, and return the setting that names it."""
    path.write_text("")
    path.chmod(0o600)
    for user, password in passwords.items():
        subprocess.run(
            [requirements.require_program("mosquitto_passwd"), "-b", path, user, password],
            check=True,
        )
    return f"password_file {path}"


class ReceivedMessage(NamedTuple):
    topic: str
    payload: bytes
    retain: bool
    time: float
    properties: object


class Subscriber:
    """Returns once subscribed, and subscribes again whenever the broker restarts."""

    def __init__(self, port, topic="#", login=None, protocol=mqtt.MQTTv311):
        self.messages = []
        self.subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=protocol)
        self.client.on_connect = lambda client, *_: client.subscribe(topic)
        self.client.on_subscribe = lambda *_: self.subscribed.set()
        self.client.on_disconnect = lambda *_: self.subscribed.clear()
        self.client.on_message = self._record_message
        if login:
            self.client.username_pw_set(*login)
        self.client.reconnect_delay_set(0.05, 0.05)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert self.subscribed.wait(WAIT_TIMEOUT), "the broker did not accept the subscription"

    def _record_message(self, _client, _data, message):
        fields = message.topic, message.payload, message.retain, time.time(), message.properties
        self.messages.append(ReceivedMessage(*fields))

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def publish(self, topic, payload, **options):
        if isinstance(payload, dict):
            payload = json.dumps(payload)
        return self.client.publish(topic, payload, **options)

    def get_payloads(self, topic):
        return [message.payload for message in list(self.messages) if message.topic == topic]

    def get_json(self, topic):
        return [json.loads(payload) for payload in self.get_payloads(topic)]

    def get_verdicts(self, name="door", **fields):
        """Return the verdicts received so far that have all the given fields."""
        verdicts = self.get_json(f"edged/{name}/verdict")
        return [v for v in verdicts if all(v.get(key) == value for key, value in fields.items())]

    def wait_for_verdict(self, name="door", **fields):
        return wait_until(lambda: self.get_verdicts(name, **fields), f"a verdict with {fields}")[0]

    def wait_for_availability(self, state, name="door"):
        topic, expected = f"edged/{name}/availability", [state.encode()]
        wait_until(lambda: self.get_payloads(topic)[-1:] == expected, f"{name} to be {state}")
