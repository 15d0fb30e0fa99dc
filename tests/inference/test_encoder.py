import numpy as np
import pytest

from edged.errors import EdgedError
from edged.inference import download
from edged.inference.encoder import EMBEDDING_WIDTH, FEATURE_COUNT, INPUT_SIZE, Encoder
from edged.inference.encoder_graph import build_encoder_graph
from edged.inference.runtime import open_session

# Channels 0, 100, 200 and 300 of `hidden_states` from the publisher's implementation (Dinov2Model
# of transformers 5.27.1 on torch 2.16, float32) for `create_test_crop()`. The rows are the class
# token and the mean patch token after blocks 4, 6, 8 and 10.
EXPECTED_FEATURES = [
    [-0.00043, -0.04171, 0.00021, 0.009],
    [-0.02265, -0.0214, -0.03857, 0.00171],
    [0.01297, -0.05618, -0.04628, -0.01318],
    [0.02981, 0.07128, -0.02534, -0.04695],
    [0.01647, -0.04746, -0.21552, 0.18888],
    [0.04533, 0.08046, -0.06602, -0.08447],
    [0.0444, -0.03442, -0.4978, 0.09793],
    [-0.03287, -0.01608, -0.31332, -0.07208],
]


def create_test_crop():
    y, x, channel = np.mgrid[:INPUT_SIZE, :INPUT_SIZE, :3]
    return ((x * (channel + 1) + y * y // 40 + 60 * channel) % 256).astype(np.uint8)


@pytest.fixture(scope="module")
def float_features(checkpoint_path):
    session = open_session(build_encoder_graph(checkpoint_path, quantize=False))
    return session.run(None, {"crop": create_test_crop()})[0].reshape(-1, EMBEDDING_WIDTH)


def test_the_float_graph_matches_the_publishers_implementation(float_features):
    np.testing.assert_allclose(float_features[:, ::100], EXPECTED_FEATURES, atol=2e-4)


def test_the_int8_graph_approximates_the_float_graph(float_features, encoder_directory):
    features = Encoder(encoder_directory).encode_crop(create_test_crop())
    assert features.shape == (FEATURE_COUNT,)
    for block, expected in zip(features.reshape(-1, EMBEDDING_WIDTH), float_features, strict=True):
        assert np.corrcoef(block, expected)[0, 1] > 0.97


def test_the_build_is_reproducible(encoder_directory):
    assert download.is_intact(download.ENCODER_FILE, encoder_directory)


def test_a_missing_encoder_names_the_fetch_command(tmp_path):
    with pytest.raises(EdgedError, match="edged models fetch"):
        Encoder(tmp_path)
