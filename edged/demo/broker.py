"""An MQTT broker on loopback, inside this process. The daemon does not depend on it."""

import asyncio
import concurrent.futures
import logging
import socket
import threading

from edged.errors import EdgedError


def start_broker() -> str:
    """Serve until the process ends, and return the broker's URL."""
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise EdgedError("the demo's broker is not installed: run `pip install amqtt`") from None
    for logger_name in ("amqtt", "transitions"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    started: concurrent.futures.Future[None] = concurrent.futures.Future()

    async def run_broker() -> None:
        try:
            broker = Broker(settings)
            await broker.start()
        except Exception as error:
            started.set_exception(EdgedError(f"the demo's broker does not start: {error}"))
        else:
            started.set_result(None)
            await asyncio.Event().wait()

    threading.Thread(target=asyncio.run, args=[run_broker()], name="broker", daemon=True).start()
    started.result()
    return f"mqtt://{address}"
