"""Estimate how many spoofs of an unseen material pass, from scans of a single material.

    python scripts/unseen_material.py DATA

The spoof fingers are put in three clusters, once by plain WCBF and once by LBP, and each cluster
is judged by a model that was trained without it. Needs the dev extra and the encoder.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy.cluster.hierarchy import fcluster, ward
from skimage.feature import local_binary_pattern

from edged.descriptors.finger import ENCODER_RECIPE, PAPER_RECIPE, RidgeRegion, WcbfRecipe
from edged.errors import EdgedError
from edged.fingerprint.features import add_encoder_patches
from edged.imaging.arrays import Flags, Floats, Image
from edged.metrics.tables import Table, format_percent
from edged.training.fingerprint.data import find_fingers
from edged.training.fingerprint.trainer import FingerprintSettings, FingerprintTraining

CLUSTER_COUNT = 3
SINGLE_SCALE_RECIPE = replace(
    PAPER_RECIPE, scales=(replace(PAPER_RECIPE.scales[0], gain=8.0),), root=True, foreground=True
)


class LbpRecipe(WcbfRecipe, frozen=True):
    """The peer: uniform, rotation-invariant LBP at three radii, on the same mask."""

    def extract_features(self, grey: Image, region: RidgeRegion | None = None) -> Floats:
        mask, histograms = (region or self.find_ridges(grey)).mask, []
        for radius in (1, 2, 3):
            codes = local_binary_pattern(grey, 8 * radius, radius, "uniform")[mask].astype(int)
            histograms.append(np.bincount(codes, minlength=8 * radius + 2) / max(len(codes), 1))
        return np.sqrt(np.concatenate(histograms))


PEERS = {
    "plain WCBF, linear": FingerprintSettings(SINGLE_SCALE_RECIPE, "linear"),
    "multi-scale LBP, linear": FingerprintSettings(LbpRecipe(), "linear"),
}


def cluster_spoofs(training: FingerprintTraining) -> Iterator[Flags]:
    """Yield the row mask of each cluster of spoof fingers."""
    spoof = ~training.live
    fingers = np.unique(training.fingers[spoof])
    means = [training.features[spoof & (training.fingers == f)].mean(0) for f in fingers]
    labels = fcluster(ward(means), CLUSTER_COUNT, "maxclust")
    return (spoof & np.isin(training.fingers, fingers[labels == k]) for k in np.unique(labels))


def measure_pass_rates(
    training: FingerprintTraining, cluster_masks: list[Flags]
) -> tuple[float, float]:
    """Return the fractions of left-out spoofs that pass, with and without the limits."""
    results: list[tuple[bool, bool]] = []
    for held_out in cluster_masks:
        classifier = training.fit_rows(~held_out)
        unseen = training.features[held_out]
        unlimited_passes = classifier.estimator.predict(classifier.space.projection(unseen))
        results += zip(classifier.compute_scores(unseen) > 0, unlimited_passes, strict=True)
    limited_rate, unlimited_rate = np.mean(results, axis=0)
    return float(limited_rate), float(unlimited_rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="holds live/ and spoof/")
    fingers = find_fingers(parser.parse_args().data)
    # The same minimum area gives every method the same rows.
    encoder_recipe = replace(ENCODER_RECIPE, min_area=WcbfRecipe().min_area)
    methods = {
        "WCBF and the encoder": FingerprintSettings(add_encoder_patches(encoder_recipe)),
        "WCBF alone": FingerprintSettings(),
        **PEERS,
    }
    trainings = {name: FingerprintTraining(fingers, settings) for name, settings in methods.items()}
    peers = [trainings[name] for name in PEERS]
    cluster_masks = [rows for peer in peers for rows in cluster_spoofs(peer)]
    rows = [
        [name, *map(format_percent, measure_pass_rates(each, cluster_masks))]
        for name, each in trainings.items()
    ]
    header = ["Left-out spoofs passed, %", "with the limits", "without"]
    print(Table("", header, rows).render("simple"))


if __name__ == "__main__":
    try:
        main()
    except EdgedError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
