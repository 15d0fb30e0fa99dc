"""The daemon: wires the service to its adapters and runs it under the supervisor."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Mapping

from edged import __version__
from edged.adapters.mqtt.adapter import MqttAdapter
from edged.config import Config
from edged.overrides import apply_overrides
from edged.protocol.signing import get_key_files
from edged.service.memory import freeze_startup_objects, limit_malloc_arenas, release_startup_memory
from edged.service.registry import Service
from edged.service.supervisor import Supervisor
from edged.service.worker import Worker
from edged.source_spec import redact_source
from edged.system.notify import extend_startup_timeout

log = logging.getLogger(__name__)


def run_daemon(read_config: Callable[[], Config]) -> int:
    """Run on the main thread until a signal or the end of every recording.

    `read_config` is called at the start and on each SIGHUP. Returns the exit status.
    """
    limit_malloc_arenas()
    supervisor = Supervisor()
    with contextlib.ExitStack() as stack:
        with extend_startup_timeout("Loading the models"), freeze_startup_objects():
            service = Service(
                lambda: apply_overrides(read_config()), on_worker_exit=supervisor.record_worker_exit
            )
            release_startup_memory()
            mqtt_adapters = _create_mqtt_adapters(service, stack)
            console_url = _start_local_adapters(service, read_config, stack)
        _log_startup(service, console_url)
        for adapter in mqtt_adapters.values():
            adapter.connection.start()
        format_status = functools.partial(_format_status, mqtt_adapters)
        exit_status = supervisor.run_service(service, format_status)
    if service.has_running_threads:
        os._exit(exit_status)  # Interpreter shutdown can crash a thread that is in native code.
    for worker in service.workers.values():
        if worker.error:
            raise worker.error
    return exit_status


def _create_mqtt_adapters(service: Service, stack: contextlib.ExitStack) -> dict[str, MqttAdapter]:
    adapters = {}
    for name, worker in service.workers.items():
        adapters[name] = adapter = MqttAdapter(worker, service.config, name in service.cameras)
        stack.callback(adapter.close)
        service.dispatcher.add_output("mqtt", adapter, worker_name=name)
    return adapters


def _start_local_adapters(
    service: Service, read_config: Callable[[], Config], stack: contextlib.ExitStack
) -> str | None:
    """Import and start the configured history, snapshots and console. Return the console's URL."""
    config, history, snapshots = service.config, None, None
    if config.history.enabled:
        from edged.adapters.history.writer import History

        history = stack.enter_context(contextlib.closing(History(config)))
        service.dispatcher.add_output("history", history, is_journal=True)
    if config.snapshots and config.cameras:
        from edged.adapters.snapshots import SnapshotStore

        snapshots = SnapshotStore(config.snapshots)
        snapshots.subscribe(service.dispatcher)
    if not config.view:
        return None
    from edged.adapters.web.server import WebServer
    from edged.doctor import run_service_checks

    run_doctor = functools.partial(run_service_checks, service)
    server = WebServer(service, history, snapshots, run_doctor, read_config)
    stack.callback(server.close)
    return server.url


def _log_startup(service: Service, console_url: str | None) -> None:
    config = service.config
    parts = [f"{camera.name} on {redact_source(camera.spec)}" for camera in config.cameras]
    parts.append(service.models.summary)
    unsigned_names = [name for name in service.workers if name not in get_key_files(config)]
    if unsigned_names:
        parts.append(f"no key, so the verdicts of {', '.join(unsigned_names)} are not signed")
    else:
        parts.append("verdicts are signed")
    if console_url:
        parts.append(f"console at {console_url}")
    log.info("version %s; %s", __version__, "; ".join(parts))


def _format_status(mqtt_adapters: Mapping[str, MqttAdapter], worker: Worker) -> str:
    """`edged doctor` parses this line."""
    status = f"{worker.name}: {worker.health or 'starting'}"
    if worker.warnings:
        status += f" [{', '.join(worker.warnings)}]"
    return status if mqtt_adapters[worker.name].connection.is_connected else f"{status} (no broker)"
