"""The verdict on one fingerprint scan."""

from pathlib import Path

import numpy as np

from edged.descriptors.finger import RidgeRegion
from edged.errors import EdgedError
from edged.fingerprint.decoding import decode_scan
from edged.fingerprint.features import ScanFeatureExtractor
from edged.imaging.arrays import Image
from edged.imaging.limits import TooLargeError
from edged.inference.card import SCAN_RULE_KEY, Rule
from edged.inference.model import Model
from edged.protocol.verdict import Assurance, Reason, Verdict, convert_evidence_to_score


class ScanJudge:
    """Scores scans with a fingerprint model. It is stateless, so threads may share one.

    `weights` is the directory of the encoder, for a model that was trained with it. The constructor
    raises `EdgedError` if the model is invalid or that encoder is not installed.
    """

    def __init__(self, model: Model | Path | str, weights: Path | None = None) -> None:
        self.model = model if isinstance(model, Model) else Model.load(model)
        self.assurance: Assurance = "calibrated" if self.model.calibrated else "passive"
        self._extractor = ScanFeatureExtractor(self.model.finger_recipe, weights)
        self._rule = self.model.card.rules[SCAN_RULE_KEY]
        # Compile the kernel before the first scan.
        blank = np.zeros((256, 256), np.uint8)
        region = RidgeRegion(np.ones(blank.shape, bool), None)
        self._extractor.recipe.extract_features(blank, region)

    def judge(self, data: bytes) -> Verdict:
        """Return the verdict on an image file's contents. Invalid data gives `unknown`."""
        try:
            grey = decode_scan(data)
        except EdgedError as error:
            reason = Reason.OVERSIZED if isinstance(error, TooLargeError) else Reason.UNDECODABLE
            return Verdict("unknown", reason, assurance=self.assurance)
        return self.analyze_image(grey)

    def analyze_image(self, grey: Image) -> Verdict:
        """Return the verdict on an HxW uint8 scan."""
        return self._compute_verdict(grey)._replace(assurance=self.assurance)

    def _compute_verdict(self, grey: Image) -> Verdict:
        if grey.shape != (self.model.sensor.height, self.model.sensor.width):
            return Verdict("unknown", Reason.WRONG_SENSOR, frames=1)
        region = self._extractor.recipe.find_ridges(grey)
        if region.problem:
            return Verdict("unknown", region.problem, frames=1)
        features = self._extractor.extract_features(grey, region)
        return build_scan_verdict(self._rule, float(self.model.compute_scores(features[None])[0]))


def build_scan_verdict(rule: Rule, score: float) -> Verdict:
    """Return `live` if the model's `score` is finite and above the rule's threshold."""
    evidence = rule.compute_evidence(score)
    if not np.isfinite(evidence):
        return Verdict("unknown", Reason.ERROR, frames=1)
    if evidence > 0:
        return Verdict("live", Reason.LIVE, convert_evidence_to_score(evidence), 1)
    return Verdict("spoof", Reason.SPOOF, convert_evidence_to_score(evidence), 1)
