"""Prometheus metrics: counters that events feed, and gauges that a scrape reads."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edged import __version__
from edged.service import events
from edged.service.registry import Service

WAIT_BUCKETS = (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 30)


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = registry = CollectorRegistry()
        self._answers = Counter(
            "edged_answers",
            "Answers to requests",
            ["camera", "verdict", "reason", "assurance"],
            registry=registry,
        )
        self._events = Counter(
            "edged_events", "Attacks and drift warnings", ["camera", "type"], registry=registry
        )
        self._waits = Histogram(
            "edged_answer_wait_seconds",
            "Time from a request to the frame that answered it",
            ["camera"],
            buckets=WAIT_BUCKETS,
            registry=registry,
        )
        for name in service.workers:
            self._events.labels(name, "spoof")  # From 0, so that increase() sees the first attack.
            self._waits.labels(name)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_event(self, event: events.Event) -> None:
        match event:
            case events.VerdictEvent(report=report, route=route) if route:
                labels = event.name, report.verdict, report.reason, report.assurance
                self._answers.labels(*labels).inc()
                self._waits.labels(event.name).observe(report.waited or 0)
            case events.AlertEvent(alert=alert):
                self._events.labels(event.name, alert.event_type).inc()

    def collect(self) -> Iterator[Metric]:
        def create_gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"edged_{name}", description, labels=["camera", *labels])

        info = create_gauge("info", "The model and the version in use", "model", "version")
        healthy = create_gauge("healthy", "1 if the device can give verdicts")
        calibrated = create_gauge("calibrated", "1 if a live opens the door without a challenge")
        warnings = create_gauge("warning", "1 for each current warning", "warning")
        fps = create_gauge("frames_per_second", "Frames analyzed per second")
        stages = create_gauge("stage_seconds", "Mean time per frame in each stage", "stage")
        temperature = create_gauge("temperature_celsius", "The board's temperature")
        frames = CounterMetricFamily("edged_frames", "Frames analyzed", labels=["camera"])
        dropped = CounterMetricFamily("edged_dropped_frames", "Frames dropped", labels=["camera"])
        for name, worker in self._service.workers.items():
            info.add_metric([name, worker.model_id, __version__], 1)
            healthy.add_metric([name], worker.health == "ok")
            calibrated.add_metric([name], worker.is_calibrated)
            for warning in worker.warnings:
                warnings.add_metric([name, warning], 1)
            if stats := worker.stats:
                fps.add_metric([name], stats.fps)
                frames.add_metric([name], stats.frames)
                dropped.add_metric([name], stats.dropped)
                for stage, milliseconds in stats.stage_ms.items():
                    stages.add_metric([name, stage], milliseconds / 1000)
                if stats.temperature is not None:
                    temperature.add_metric([name], stats.temperature)
        yield from (info, healthy, calibrated, warnings, fps, stages, temperature, frames, dropped)
