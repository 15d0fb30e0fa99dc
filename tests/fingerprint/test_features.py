"""Fingerprint models with the real encoder, on synthetic scans."""

import numpy as np
import pytest
from msgspec.structs import replace

from edged.descriptors.finger import WcbfRecipe
from edged.errors import EdgedError
from edged.fingerprint import ScanJudge
from edged.fingerprint.features import ScanFeatureExtractor, add_encoder_patches
from edged.training.fingerprint.data import find_fingers
from edged.training.fingerprint.printing import simulate_print
from edged.training.fingerprint.trainer import FingerprintSettings, FingerprintTraining
from tests import scans


@pytest.fixture(scope="module")
def recipe(encoder_directory):
    recipe = add_encoder_patches(WcbfRecipe(), encoder_directory)
    return replace(recipe, patches=replace(recipe.patches, count=1))


@pytest.fixture(scope="module")
def model(recipe, encoder_directory, tmp_path_factory):
    root = scans.write_dataset(tmp_path_factory.mktemp("scans"), range(8))
    settings = FingerprintSettings(recipe, weights=encoder_directory)
    return FingerprintTraining(find_fingers(root), settings).fit_model(validate=False)


def test_model_separates_new_fingers_and_rejects_an_unseen_material(model, encoder_directory):
    judge = ScanJudge(model, encoder_directory)
    verdicts = [
        judge.analyze_image(scans.render_scan(material, 50)).verdict
        for material in (None, "latex", "glue")
    ]
    assert verdicts == ["live", "spoof", "spoof"]


def test_model_rejects_a_print_of_a_new_live_scan(model, encoder_directory):
    printed = simulate_print(scans.render_scan(finger=50), seed=1)
    assert ScanJudge(model, encoder_directory).analyze_image(printed).verdict == "spoof"


def test_model_does_not_load_without_its_encoder(model):
    with pytest.raises(EdgedError, match="edged models fetch"):
        ScanJudge(model)


def test_another_encoder_is_refused(recipe, encoder_directory):
    other = replace(recipe, patches=replace(recipe.patches, encoder_id="0" * 12))
    with pytest.raises(EdgedError, match="was trained with 000000000000"):
        ScanFeatureExtractor(other, encoder_directory)


def test_encoder_features_ignore_the_background(recipe, encoder_directory):
    extractor = ScanFeatureExtractor(recipe, encoder_directory)
    grey = scans.render_scan(radius=0.4)
    region = recipe.find_ridges(grey)
    clean, dirty = (
        extractor.extract_features(image, region)[recipe.histogram_length :]
        for image in (grey, np.where(region.mask, grey, np.uint8(0)))
    )
    assert np.array_equal(clean, dirty) and len(clean) == recipe.patches.feature_count


def test_encoder_is_the_default_only_where_installed(encoder_directory, tmp_path):
    def has_encoder(paper_form, encoder, weights):
        return bool(FingerprintSettings.create(paper_form, encoder, weights).recipe.patches)

    assert has_encoder(False, None, encoder_directory)
    assert not has_encoder(False, None, tmp_path)
    assert not has_encoder(False, False, encoder_directory)
    assert not has_encoder(True, None, encoder_directory)
    with pytest.raises(EdgedError, match="edged models fetch"):
        has_encoder(False, True, tmp_path)
