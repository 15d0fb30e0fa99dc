"""`edged watch`."""

import contextlib
from typing import Any

import click

from edged.cli.connection import add_connection_options, load_connection_config

MAX_QUEUED_LINES = 10_000


@click.command()
@click.argument("names", nargs=-1)
@click.option("--all", "show_repeats", is_flag=True, help="Show repeats of a verdict too.")
@click.option("--stats", is_flag=True, help="Show frame rate, memory and temperature too.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line.")
@add_connection_options
def watch(
    names: tuple[str, ...],
    show_repeats: bool,
    stats: bool,
    as_json: bool,
    **connection_options: Any,
) -> None:
    """Print the verdicts of every door on a broker, or of those named.

    With a key, forged, replayed and late verdicts are marked.
    """
    import queue

    from paho.mqtt.client import MQTTMessage

    from edged.adapters.mqtt.connection import MqttConnection
    from edged.client import Verifier
    from edged.config import validate_name
    from edged.protocol.messages import build_topic
    from edged.protocol.signing import get_key_files
    from edged.terminal import MessageFormatter

    config = load_connection_config(**connection_options)
    key_files = {
        name: path for name, path in get_key_files(config).items() if name in names or not names
    }
    verifier = None
    if config.key_file or get_key_files(config):
        verifier = Verifier(config.key_file, key_files=key_files, allow_passive=True)
    formatter = MessageFormatter(verifier, show_repeats, as_json)
    leaves = ["availability", "verdict", *(["stats"] if stats else [])]
    name_filters = [validate_name(name) for name in dict.fromkeys(names)] or ["+"]
    topics = [build_topic(name, leaf) for name in name_filters for leaf in leaves]
    lines: queue.Queue[str] = queue.Queue(MAX_QUEUED_LINES)
    has_connected = False

    def queue_line(message: MQTTMessage) -> None:
        if line := formatter.format_message(message.topic, bytes(message.payload)):
            lines.put(line)

    def print_connection_state() -> None:
        if connection.is_connected:
            state = "checked" if verifier else "not checked"
            click.echo(f"edged: watching {connection.address}; signatures are {state}", err=True)
        elif has_connected:
            click.echo(f"edged: {connection.error_message}; retrying", err=True)

    connection = MqttConnection(config.broker, topics, queue_line, print_connection_state)
    with contextlib.suppress(KeyboardInterrupt), connection:
        has_connected = True
        while True:
            click.echo(lines.get())
