"""The pitfalls of paho and of MQTT, against real Mosquitto."""

import queue
import socket
import subprocess

import pytest
import trustme

from edged.adapters.mqtt.connection import MAX_PACKET_BYTES, MqttConnection
from edged.config import Broker
from edged.errors import EdgedError
from tests import requirements
from tests.broker import WAIT_TIMEOUT, Mosquitto, find_free_port, wait_until, write_password_file


@pytest.fixture(params=["3.1.1", "5"])
def protocol(request):
    return request.param


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


def ignore_message(_):
    pass


def can_echo(settings):
    messages = queue.Queue()
    with MqttConnection(settings, ["echo"], messages.put) as connection:
        connection.publish("echo", b"hello")
        return messages.get(timeout=WAIT_TIMEOUT).payload == b"hello"


def get_connection_error(settings):
    with pytest.raises(EdgedError) as caught:
        can_echo(settings)
    return str(caught.value)


def test_it_connects_to_a_late_broker_and_subscribes_again_after_each_loss(tmp_path, protocol):
    broker, messages = Mosquitto(tmp_path), queue.Queue()
    connection = MqttConnection(Broker(broker.url, protocol), ["echo"], messages.put)
    connection.start()
    for _ in range(2):
        wait_until(lambda: connection.error_message)
        assert not connection.publish("echo", b"sent while offline")
        with broker:
            wait_until(lambda: connection.is_connected)
            connection.publish("echo", b"sent online")
            assert messages.get(timeout=WAIT_TIMEOUT).payload == b"sent online"
    connection.close()


def test_the_retry_delay_does_not_grow():
    with socket.create_server(("127.0.0.1", 0)) as server:
        connection = MqttConnection(
            Broker(f"mqtt://127.0.0.1:{server.getsockname()[1]}"), [], ignore_message
        )
        connection.start()
        for _ in range(2):
            server.accept()[0].close()
        assert connection._client._reconnect_max_delay == connection._client._reconnect_delay == 1
        assert "closes the connection" in connection.error_message
        connection.close()


def test_a_frozen_broker_looks_connected_but_does_not_respond(broker, protocol):
    with MqttConnection(Broker(broker.url, protocol), [], ignore_message) as connection:
        assert connection.ping_broker(WAIT_TIMEOUT)
        broker.freeze()
        assert not connection.ping_broker(0.1)
        assert connection.is_connected
        assert not connection.ping_broker(
            WAIT_TIMEOUT
        )  # At once, since the first is still unanswered.
        broker.resume()
        wait_until(lambda: connection.ping_broker(WAIT_TIMEOUT))


def test_an_exception_in_a_callback_leaves_the_connection_working(broker, caplog):
    payloads = []

    def handle_message(message):
        payloads.append(message.payload)
        raise RuntimeError("a bug")

    with MqttConnection(Broker(broker.url), ["echo"], handle_message, lambda: 1 / 0) as connection:
        connection.publish("echo", b"1")
        connection.publish("echo", b"2")
        wait_until(lambda: payloads == [b"1", b"2"])
    assert "a bug" in caplog.text and "division by zero" in caplog.text


def test_a_refused_password_is_reported(tmp_path, protocol):
    with Mosquitto(tmp_path, write_password_file(tmp_path / "passwd", front="sésame 1")) as broker:
        secret = tmp_path / "secret"
        settings = Broker(broker.url, protocol, "front", secret)
        secret.write_text("hunter2")
        assert "refuses the connection: Not authorized" in get_connection_error(settings)
        assert "hunter2" not in get_connection_error(settings)
        secret.write_text("sésame 1\r\n", encoding="utf-8-sig")
        assert can_echo(settings)


def test_an_absent_broker_is_named():
    assert "Connection refused" in get_connection_error(
        Broker(f"mqtt://127.0.0.1:{find_free_port()}")
    )


def test_mqtt_5_has_the_broker_withhold_a_huge_message(broker):
    messages = queue.Queue()
    with MqttConnection(Broker(broker.url, "5"), ["echo"], messages.put) as connection:
        connection.publish("echo", bytes(MAX_PACKET_BYTES))
        connection.publish("echo", b"small")
        assert messages.get(timeout=WAIT_TIMEOUT).payload == b"small"


def test_two_daemons_with_one_name_get_a_hint(broker):
    error_messages = []
    first = MqttConnection(
        Broker(broker.url),
        [],
        ignore_message,
        lambda: error_messages.append(first.error_message),
        "same",
    )
    with first, MqttConnection(Broker(broker.url), [], ignore_message, client_id="same"):
        wait_until(lambda: any("another daemon" in (message or "") for message in error_messages))


@pytest.fixture
def create_tls_broker(tmp_path):
    """Creates a broker with a certificate for a host, and writes the files of a client."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other-ca.pem")
    client = authority.issue_cert("front")
    client.cert_chain_pems[0].write_to_path(tmp_path / "client.pem")
    client.private_key_pem.write_to_path(tmp_path / "client.key")

    def create_broker(host, *settings):
        pem = tmp_path / "broker.pem"
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(pem)
        files = [f"cafile {tmp_path}/ca.pem", f"certfile {pem}", f"keyfile {pem}"]
        broker = Mosquitto(tmp_path, "allow_anonymous true", *files, *settings)
        broker.url = broker.url.replace("mqtt:", "mqtts:")
        return broker

    return create_broker


def test_tls_verifies_the_authority(create_tls_broker, tmp_path, protocol):
    with create_tls_broker("127.0.0.1") as broker:
        assert can_echo(Broker(broker.url, protocol, ca_file=tmp_path / "ca.pem"))
        for authority in (None, tmp_path / "other-ca.pem"):
            assert "certificate" in get_connection_error(
                Broker(broker.url, protocol, ca_file=authority)
            )
        assert "check TLS" in get_connection_error(
            Broker(broker.url.replace("mqtts:", "mqtt:"), protocol)
        )


def test_tls_verifies_the_host_name(create_tls_broker, tmp_path):
    with create_tls_broker("elsewhere.example") as broker:
        assert "mismatch" in get_connection_error(Broker(broker.url, ca_file=tmp_path / "ca.pem"))


@pytest.mark.parametrize(
    ("common_name", "host"), [("localhost", "127.0.0.1"), ("127.0.0.1", "localhost")]
)
def test_tls_accepts_the_certificates_of_mosquittos_manual(tmp_path, common_name, host):
    """They have no key usage extension and no subject alternative name."""
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for command in (
        f"req -new -x509 -extensions v3_ca {new_key} -keyout ca.key -out ca.crt -subj /CN=ca",
        f"req -new {new_key} -keyout server.key -out server.csr -subj /CN={common_name}",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 1",
    ):
        arguments = [requirements.require_program("openssl"), *command.split()]
        subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True)
    files = {"cafile": "ca.crt", "certfile": "server.crt", "keyfile": "server.key"}
    settings = [f"{key} {tmp_path / name}" for key, name in files.items()]
    with Mosquitto(tmp_path, "allow_anonymous true", *settings) as broker:
        url, ca_file = f"mqtts://{common_name}:{broker.port}", tmp_path / "ca.crt"
        assert can_echo(Broker(url, ca_file=ca_file))
        assert "certificate" in get_connection_error(Broker(url))
        other_url = f"mqtts://{host}:{broker.port}"
        assert "mismatch" in get_connection_error(Broker(other_url, ca_file=ca_file))


def test_a_client_certificate_is_presented(create_tls_broker, tmp_path):
    ca, cert, key = (tmp_path / name for name in ("ca.pem", "client.pem", "client.key"))
    with create_tls_broker("127.0.0.1", "require_certificate true") as broker:
        assert can_echo(Broker(broker.url, ca_file=ca, cert_file=cert, cert_key_file=key))
        assert "certificate" in get_connection_error(Broker(broker.url, ca_file=ca))
        assert "client.pem or its key" in get_connection_error(
            Broker(broker.url, ca_file=ca, cert_file=cert)
        )
        assert "client.key: not usable PEM" in get_connection_error(Broker(broker.url, ca_file=key))


def test_tls_has_its_own_port():
    assert (Broker("mqtt://host").address.port, Broker("mqtts://host").address.port) == (1883, 8883)
