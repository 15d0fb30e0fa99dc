"""Loading of the configured models. Only the modalities that the config uses are imported."""

import functools
from typing import TYPE_CHECKING, NamedTuple

from edged.config import Camera, Config
from edged.errors import EdgedError
from edged.service.memory import release_startup_memory

if TYPE_CHECKING:
    from edged.face.analyzer import FaceAnalyzer
    from edged.fingerprint import ScanJudge


class Models(NamedTuple):
    """The analyzer of each camera and the judge of each scanner, by name."""

    analyzers: dict[str, FaceAnalyzer]
    scan_judges: dict[str, ScanJudge]

    @classmethod
    def load(cls, config: Config) -> Models:
        """Raise `EdgedError` if a model is invalid, or if weights that it needs are missing."""
        analyzers, scan_judges = {}, {}
        if config.cameras:
            from edged.face.analyzer import FaceAnalyzer

            release_startup_memory()
            options = config.second_opinion, config.detector, config.weights
            load_analyzer = functools.cache(
                lambda path: FaceAnalyzer(path, *options, allow_fallback=False)
            )
            for camera in config.cameras:
                analyzers[camera.name] = load_analyzer(camera.model or config.model)
                validate_challenge_support(camera, analyzers[camera.name])
        if config.scanners:
            from edged.fingerprint import ScanJudge

            scan_judges = {
                scanner.name: ScanJudge(scanner.model, config.weights)
                for scanner in config.scanners
            }
        release_startup_memory()
        return cls(analyzers, scan_judges)

    @property
    def summary(self) -> str:
        """One line that describes each distinct model."""
        parts = list(dict.fromkeys(analyzer.summary for analyzer in self.analyzers.values()))
        if len(parts) > 1:
            parts = [f"{name}: {analyzer.summary}" for name, analyzer in self.analyzers.items()]
        parts += [f"{name}: model {judge.model.id}" for name, judge in self.scan_judges.items()]
        return "; ".join(parts)


def validate_challenge_support(camera: Camera, analyzer: FaceAnalyzer) -> None:
    """Raise `EdgedError` if `camera` requires a challenge that the detector cannot measure."""
    if camera.challenge and analyzer.detector.name != "yunet":
        raise EdgedError(f'{camera.name}: challenge = true needs the landmarks of detector "yunet"')
