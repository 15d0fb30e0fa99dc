import numpy as np
from hypothesis import given
from skimage import feature

from edged.descriptors.glcm import PROPERTIES, glcm
from tests.images import draw_image


def test_a_literal_case():
    stripes = np.array([[0, 2, 0], [0, 2, 0], [0, 2, 0]], np.uint8)
    horizontal = dict(zip(PROPERTIES, glcm(stripes)[:, 0].round(4).tolist(), strict=True))
    expected = {"contrast": 4, "dissimilarity": 2, "homogeneity": 0.2, "energy": 0.7071,
                "correlation": -1, "ASM": 0.5}  # fmt: skip
    assert np.allclose([horizontal[name] for name in expected], list(expected.values()))


@given(draw_image(min_size=3))
def test_glcm_equals_scikit_image(grey):
    pairs = feature.graycomatrix(grey & 15, (1, 2), np.arange(4) * np.pi / 4, 16, True, True)
    expected = [feature.graycoprops(pairs, name).ravel() for name in PROPERTIES]
    assert np.allclose(glcm(grey), expected, atol=1e-4)
