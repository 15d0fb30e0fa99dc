from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.bench import reference_paper
from edged.descriptors.recipes import FaceRecipe, PaperRecipe
from edged.protocol.verdict import Box
from tests.images import draw_image, get_live_still

FACE = Box(200, 60, 90, 110)


def test_the_papers_blocks():
    assert Counter(PaperRecipe().get_column_descriptors()) == {
        "hog": 5 * 10 * 8,
        "glcm": 48,
        "lbp": 6 * 256,
    }


def test_the_papers_recipe_agrees_with_scikit_image():
    recipe = PaperRecipe()
    actual, expected = (
        recipe.extract_features(get_live_still(), FACE),
        reference_paper.extract_reference_features(recipe, get_live_still(), FACE),
    )
    columns = np.array(recipe.get_column_descriptors())
    assert np.allclose(actual[columns == "hog"], expected[columns == "hog"], atol=1e-3)
    assert np.allclose(actual[columns == "glcm"], expected[columns == "glcm"], atol=0.02)


@pytest.mark.parametrize("recipe", [FaceRecipe(), PaperRecipe(width=128, height=96, cell=32)])
@given(draw_image((3,), min_size=8, max_size=90), st.floats(-0.3, 0.9), st.floats(0.35, 2))
def test_any_frame_and_box_give_finite_features_of_one_length(recipe, frame, offset, fraction):
    height, width = frame.shape[:2]
    features = recipe.extract_features(
        frame, Box(offset * width, offset * height, fraction * width, fraction * height)
    )
    assert features.shape == (len(recipe.get_column_descriptors()),)
    assert features.dtype == np.float32
    assert np.isfinite(features).all()


def test_face_recipe_ignores_pixels_far_from_the_face():
    changed = get_live_still().copy()
    changed[:, :60] = 0
    assert np.array_equal(
        *(FaceRecipe().extract_features(frame, FACE) for frame in (get_live_still(), changed))
    )


@pytest.mark.parametrize("recipe", [FaceRecipe(), PaperRecipe(width=128, height=96, cell=32)])
def test_features_do_not_depend_on_earlier_frames_or_other_threads(recipe):
    frames = np.random.default_rng(0).integers(0, 256, (12, 270, 480, 3), np.uint8)
    frames[::2] //= 8

    def extract_on_new_thread(frame):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(recipe.extract_features, frame, FACE).result()

    with ThreadPoolExecutor(3) as pool:
        actual = list(pool.map(lambda frame: recipe.extract_features(frame, FACE), frames))
    assert np.array_equal(actual, [extract_on_new_thread(frame) for frame in frames])
