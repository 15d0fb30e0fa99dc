"""The check of the MQTT broker."""

from edged.adapters.mqtt.connection import MqttConnection
from edged.config import Config
from edged.doctor.finding import Finding, Findings
from edged.errors import EdgedError


def check_broker(config: Config) -> Findings:
    """Connect with a broker-assigned client id, so that a running daemon stays connected."""
    try:
        with MqttConnection(config.broker, [], lambda _: None):
            yield Finding("ok", f"{config.broker.address} accepts the connection")
    except EdgedError as error:
        fix = "correct the [broker] table of the config"
        if "cannot connect" in str(error) and not config.broker.address.tls:
            fix = f"start a broker there (`sudo apt install mosquitto`), or {fix}"
        yield Finding("FAIL", str(error), fix)
