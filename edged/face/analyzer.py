"""The per-face path that stills, streams and training share: detector, quality gate, fusion."""

import hashlib
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from edged.errors import EdgedError
from edged.face.detector import find_faces, open_detector, refine_faces
from edged.face.fusion import create_passive_fusion
from edged.face.gate import apply_quality_gate
from edged.face.quality import QualityMeasurement, measure_quality
from edged.face.scorers.cache import ScoreCache
from edged.face.scorers.minifasnet import NETWORKS, MiniFasNetScorer, load_minifasnet_scorers
from edged.face.view import normalize_view
from edged.face.vote import Observation, decide_single_frame
from edged.imaging.arrays import Image
from edged.imaging.geometry import Face, get_centre
from edged.inference.model import Model
from edged.inference.runtime import is_installed
from edged.inference.weights import YUNET, get_weights_directory
from edged.protocol.verdict import Assurance, Box, Reason, Verdict

MAX_FACES = 8
"""Further faces are not scored, which bounds the cost of a crowd. Such a frame is never live."""


class FaceAnalyzer:
    """A detector and a `Fusion` of scorers. It holds no camera state, so threads may share one.

    A calibrated model loads only with the detector and the scorers that it was validated with.

    Args:
        model: A face model or its path; by default the starter model.
        second_opinion: True requires MiniFASNet, False disables it, None uses it if installed.
        detector: "yunet", "cascade", or "auto" for YuNet if installed.
        weights: The directory of third-party weights; by default `get_weights_directory()`.
        allow_fallback: If False, `second_opinion=None` and `detector="auto"` also require their
            weights, so that a missing file cannot weaken the check.

    Attributes:
        id: 12 hex digits of a hash over the model file, the detector and every scorer in use.
        assurance: What this analyzer's verdicts rest on.
        second_opinion: The MiniFASNet scorers within `fusion`; empty if it is off.
    """

    def __init__(
        self,
        model: Model | Path | str | None = None,
        second_opinion: bool | None = None,
        detector: str = "auto",
        weights: Path | None = None,
        *,
        allow_fallback: bool = True,
    ) -> None:
        self.model = model if isinstance(model, Model) else Model.load(model)
        directory = weights or get_weights_directory()
        if self.model.card.site:
            from edged.face.scorers.verifier import create_site_fusion

            _require_validated_settings(self.model, detector, second_opinion)
            self.detector = open_detector(self.model.site.detector, directory)
            self.fusion = create_site_fusion(self.model, directory)
        else:
            if not allow_fallback:
                _require_weights(directory, detector, second_opinion)
            self.detector = open_detector(detector, directory)
            is_required = bool(second_opinion)
            is_on = second_opinion is not False and is_installed(
                directory, [*NETWORKS], is_required
            )
            scorers = load_minifasnet_scorers(directory) if is_on else ()
            self.fusion = create_passive_fusion(self.model, self.detector.name, scorers)
        self.second_opinion = [s for s in self.fusion.scorers if isinstance(s, MiniFasNetScorer)]
        self.assurance: Assurance = "calibrated" if self.model.calibrated else "passive"
        self.id = self._compute_id(directory)
        self._compile_kernels()

    @property
    def summary(self) -> str:
        """One line that names the model, the detector and the scorers."""
        origin = "calibrated" if self.model.calibrated else "not calibrated"
        detector = "YuNet" if self.detector.name == "yunet" else "the built-in cascade"
        opinion = "on" if self.second_opinion else "off"
        return f"model {self.id} ({origin}); detector: {detector}; second opinion {opinion}"

    def check_quality(
        self, measurement: QualityMeasurement, rank: int = 0
    ) -> tuple[bool, Reason | None]:
        """Return whether a face may be scored, and its quality problem, if any.

        `rank` is the face's index in its frame, from 0 for the largest.
        """
        if rank >= MAX_FACES:
            return False, Reason.OTHER_FACE
        return apply_quality_gate(
            measurement.quality, self.model.card.colour, self.assurance == "calibrated"
        )

    def create_score_cache(self, executor: Executor | None = None) -> ScoreCache:
        """Return the scoring state for a new track. Slow scorers run on `executor`, if given."""
        return ScoreCache(self.fusion, executor)

    def analyze_image(self, frame: Image, box: Box | None = None) -> Verdict:
        """Return the verdict on one HxWx3 uint8 BGR image of at most qHD.

        With `box`, in pixels, only the face in that box counts; `no_face` if there is none.
        """
        faces = find_faces(self.detector, frame) if box is None else self._find_face_in(frame, box)
        observations = []
        for rank, face in enumerate(faces):
            is_usable, problem = self.check_quality(measure_quality(frame, face), rank)
            evidence = self.fusion.score(*normalize_view(frame, face)) if is_usable else None
            observations.append(Observation(rank + 1, face.box, evidence, problem))
        return decide_single_frame(observations)._replace(assurance=self.assurance)

    def _find_face_in(self, frame: Image, box: Box) -> list[Face]:
        """Re-detect the face in a caller's `box`: scores depend on the detector's own framing."""
        (face,) = refine_faces(self.detector, frame, [candidate := Face(box)])
        x, y = get_centre(face.box)
        is_inside = 0 <= x - box.x <= box.width and 0 <= y - box.y <= box.height
        return [face] if face is not candidate and is_inside else []

    def _compute_id(self, directory: Path) -> str:
        parts = [self.model.id, self.detector.name, *(s.id for s in self.fusion.scorers)]
        digest = hashlib.sha256(" ".join(parts).encode())
        if self.detector.name == "yunet":
            digest.update((directory / YUNET).read_bytes())
        return digest.hexdigest()[:12]

    def _compile_kernels(self) -> None:
        """Run the per-frame path once, so that no real frame waits for Numba."""
        frame, face = np.zeros((64, 64, 3), np.uint8), Face(Box(16, 16, 32, 32))
        self.analyze_image(frame)
        measure_quality(frame, face)


def _require_validated_settings(model: Model, detector: str, second_opinion: bool | None) -> None:
    """Raise `EdgedError` if an explicit setting differs from what `model` was validated with."""
    site = model.site
    if detector not in ("auto", site.detector):
        raise EdgedError(
            f"{model.name} was validated with the detector {site.detector!r}, not {detector!r}:"
            " remove that setting, or calibrate again"
        )
    if second_opinion not in (None, site.second_opinion):
        preposition = "with" if site.second_opinion else "without"
        raise EdgedError(
            f"{model.name} was validated {preposition} the second opinion: remove the setting that"
            f" turns it {'on' if second_opinion else 'off'}, or calibrate again"
        )


def _require_weights(directory: Path, detector: str, second_opinion: bool | None) -> None:
    """Raise `EdgedError` if a file is missing that the settings do not explicitly opt out of."""
    opt_outs = {YUNET: 'detector = "cascade"'} if detector != "cascade" else {}
    if second_opinion is not False:
        opt_outs |= dict.fromkeys(NETWORKS, "second_opinion = false")
    if missing := [filename for filename in opt_outs if not (directory / filename).exists()]:
        settings = " and ".join(dict.fromkeys(opt_outs[filename] for filename in missing))
        raise EdgedError(
            f"{directory / missing[0]} is missing: run `edged models fetch`, or set {settings}"
            " in the config to accept a weaker check"
        )
