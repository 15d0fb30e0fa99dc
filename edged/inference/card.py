"""The model card: JSON in the ONNX metadata. Its keys are part of the file format."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from edged.descriptors.finger import WcbfRecipe
from edged.descriptors.recipes import FaceRecipe, PaperRecipe

FORMAT = 2
"""The latest. Format 2 adds `site`, `recordings` and `sensor.validation`."""
FORMAT_KEY, CARD_KEY = "edged.format", "edged.card"
SCAN_RULE_KEY = "scans"
"""The key of a fingerprint model's only rule."""


class Rule(Struct, frozen=True):
    """A linear map from the ensemble's score and the second opinion's log-odds to evidence."""

    threshold: float
    slope: Annotated[float, Meta(gt=0)]
    opinion: float = 0.0  # the second opinion's weight relative to the score's

    def compute_evidence(self, score: Any, opinion: Any = 0.0) -> Any:
        """Return log-odds of live, with 0 at the threshold, for floats or arrays of one shape."""
        return self.slope * (score + self.opinion * opinion - self.threshold)


class TrainingSummary(Struct, frozen=True):
    """Counts of the training data. It names no file and no person."""

    cameras: int
    live_recordings: int
    spoof_recordings: int
    live_frames: int
    spoof_frames: int


class ScanValidation(Struct, frozen=True):
    """Cross-validated counts of a fingerprint model's scans, by held-out finger."""

    live_count: int
    live_rejected: int
    spoof_count: int
    spoofs_accepted: int


class Sensor(Struct, frozen=True):
    """The size in pixels of the scans that a fingerprint model was trained on."""

    width: int
    height: int
    materials: tuple[str, ...] = ()  # of the spoofs, where directories named them
    validation: ScanValidation | None = None


class FrameFormat(Struct, frozen=True):
    """The size in pixels of a camera's upright qHD frames, and the settings that orient them."""

    width: int
    height: int
    rotate: int
    flip: bool

    def __str__(self) -> str:
        return f"{self.width}x{self.height}, rotate = {self.rotate}, flip = {self.flip}".lower()


class CameraBinding(Struct, frozen=True):
    """A camera that a site model was validated on. `name` is "" if the data did not name it."""

    name: str
    formats: tuple[FrameFormat, ...]
    ranges: dict[str, tuple[float, float]]  # of the live faces, by `face.drift.STATISTICS`


class SiteValidation(Struct, frozen=True):
    """Counts of a site model's held-out attempts, and of the groups that were held out."""

    live: int
    live_rejected: int
    attacks: int
    attacks_accepted: int
    live_groups: int
    attack_types: int


class Site(Struct, frozen=True, forbid_unknown_fields=True):
    """What a site model was validated with, and its thresholds (see `create_site_fusion`)."""

    detector: Literal["yunet", "cascade"]
    encoder: str  # `Encoder.id`
    second_opinion: bool
    opinion_weight: float  # of the second opinion's log-odds, added to the verifier's score
    threshold: float  # of that sum
    descriptor_threshold: float
    veto_threshold: float | None  # of the starter's evidence; None if the starter is not used
    cameras: tuple[CameraBinding, ...]
    validation: SiteValidation

    def find_camera(self, name: str) -> CameraBinding | None:
        """Return the binding with this name, or the one without a name."""
        by_name = {camera.name: camera for camera in self.cameras}
        return by_name.get(name) or by_name.get("")


class Card(Struct, frozen=True, forbid_unknown_fields=True):
    recipe: FaceRecipe | PaperRecipe | WcbfRecipe
    rules: dict[str, Rule]  # by `get_rule_key`
    learner: str
    members: int
    seed: int
    data: TrainingSummary
    calibrated: bool  # trained on the site; see `Model.calibrated` for whether that counts
    colour: bool = True
    base: str | None = None  # the id of the model that it was built on
    terms: str = ""
    sensor: Sensor | UnsetType = UNSET
    site: Site | UnsetType = UNSET
    recordings: tuple[str, ...] | UnsetType = UNSET  # digests of the training data

    @property
    def format(self) -> int:
        """The oldest format that can hold this card."""
        return 2 if self.site or self.recordings or (self.sensor and self.sensor.validation) else 1

    def __post_init__(self) -> None:
        if isinstance(self.recipe, WcbfRecipe) and not (
            self.sensor and SCAN_RULE_KEY in self.rules
        ):
            raise ValueError(f"a fingerprint card needs `sensor` and the rule {SCAN_RULE_KEY!r}")


def get_rule_key(detector: str, second_opinion: bool) -> str:
    """Return the key in `Card.rules` for a detector name, with or without the second opinion."""
    return f"{detector}+second" if second_opinion else detector
