"""The checks of `edged doctor`. Each exercises the real component through the daemon's code."""

from collections.abc import Callable, Iterator, Sequence

from edged.config import Config
from edged.doctor import access, broker, cameras, host, libraries, models, service
from edged.doctor.finding import Finding, Findings
from edged.errors import EdgedError
from edged.service.registry import Service

CHECKS: dict[str, Callable[[Config], Findings]] = {
    "board": host.check_board,
    "clock": host.check_clock,
    "onnxruntime": libraries.check_onnxruntime,
    "kernels": libraries.check_kernels,
    "weights": models.check_weights,
    "model": models.check_models,
    "key": access.check_keys,
    "permissions": access.check_permissions,
    "broker": broker.check_broker,
    "camera": cameras.check_cameras,
    "service": service.check_service,
}
PREREQUISITES = {
    "model": {"onnxruntime", "kernels", "weights"},
    "camera": {"onnxruntime", "kernels"},
}
"""After a failure of one of these, the check would repeat that failure or crash this process."""
NON_INTRUSIVE_CHECKS = ("board", "clock", "weights", "key", "permissions", "broker")
"""These open no camera and load no model, so they can run inside the daemon."""


def run_checks(config: Config, names: Sequence[str] = ()) -> Iterator[tuple[str, Finding]]:
    """Yield (check name, finding) for the checks in `names`, or for all."""
    if unknown := [name for name in names if name not in CHECKS]:
        raise EdgedError(f"no check is named {unknown[0]!r}: choose from {', '.join(CHECKS)}")
    selected = set(names or CHECKS).union(*(PREREQUISITES.get(name, ()) for name in names))
    failed: set[str] = set()
    for name in filter(selected.__contains__, CHECKS):
        if failed.intersection(PREREQUISITES.get(name, ())):
            yield name, Finding("warn", "skipped, because of the failure above")
            continue
        for finding in CHECKS[name](config):
            if finding.grade == "FAIL":
                failed.add(name)
            yield name, finding


def run_service_checks(running_service: Service) -> list[tuple[str, Finding]]:
    """Return the findings for the console. It may block for a few seconds on the broker."""
    findings = list(run_checks(running_service.config, NON_INTRUSIVE_CHECKS))
    for name, worker in running_service.workers.items():
        findings.append(
            ("model", models.describe_model(name, worker.model_id, worker.is_calibrated))
        )
        findings.append(("camera", cameras.describe_health(name, worker.health)))
        findings += [("service", f) for f in service.describe_warnings(name, worker.warnings)]
    return findings
