import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edged.bench.reference_wcbf import compute_reference_wcbf
from edged.descriptors.finger import (
    NORMALISED_DEVIATION,
    NORMALISED_MEAN,
    PAPER_RECIPE,
    WcbfRecipe,
    normalise_contrast,
    select_ridge_patches,
)

RECIPE = WcbfRecipe()


def render_whorl(shape=(372, 312), radius=125, depth=120, centre=None, period=9):
    """A round print of concentric ridges on a grey sensor, and the disc that it covers."""
    y, x = np.indices(shape)
    cy, cx = centre or ((shape[0] - 1) / 2, (shape[1] - 1) / 2)
    distance = np.hypot(y - cy, x - cx)
    disc = distance < radius
    noise = np.random.default_rng(0).normal(0, 0.08, shape)
    ridges = (1 + np.sin(distance * 2 * np.pi / period)) / 2 + noise
    return np.rint(190 - depth * ridges * disc).clip(0, 255).astype(np.uint8), disc


def compute_distance(one, other, recipe=RECIPE):
    return np.linalg.norm(recipe.extract_features(one) - recipe.extract_features(other))


@pytest.mark.parametrize(
    "render_sensor",
    [
        lambda: render_whorl(),
        lambda: render_whorl((750, 800), centre=(200, 600)),
        lambda: render_whorl((1000, 1000), radius=300, period=18),
        lambda: render_whorl((288, 256), radius=110),
    ],
)
@pytest.mark.parametrize("transform", [lambda g: g, lambda g: 255 - g, lambda g: (g >> 4) * 17])
def test_the_mask_is_the_inside_of_the_finger(render_sensor, transform):
    grey, disc = render_sensor()
    mask, problem = RECIPE.find_ridges(transform(grey))
    assert problem is None
    assert not (mask & ~disc).any()
    assert mask.sum() > 0.7 * disc.sum()


def test_a_smudge_and_a_second_patch_are_judged_too():
    grey, _ = render_whorl((400, 600), centre=(200, 150))
    grey[180:220, 130:170] = 60
    grey = np.minimum(grey, render_whorl((400, 600), radius=60, centre=(200, 450))[0])
    mask = RECIPE.find_ridges(grey).mask
    assert mask[200, 150] and mask[200, 450] and not mask[200, 330]


@pytest.mark.parametrize(
    ("grey", "problem"),
    [
        (np.zeros((372, 312), np.uint8), "blank_scan"),
        (np.full((372, 312), 255, np.uint8), "blank_scan"),
        (np.tile(np.arange(256, dtype=np.uint8), (288, 1)), "blank_scan"),
        (np.random.default_rng(0).normal(180, 8, (372, 312)).astype(np.uint8), "blank_scan"),
        (render_whorl(depth=10)[0], "blank_scan"),
        (render_whorl(radius=6)[0], "blank_scan"),
        (render_whorl(radius=60)[0], "partial_scan"),
        (render_whorl(centre=(186, -40))[0], "partial_scan"),
    ],
    ids=["black", "white", "shading", "noise", "latent", "speck", "tip", "side"],
)
def test_scans_without_enough_finger(grey, problem):
    assert RECIPE.find_ridges(grey).problem == problem
    assert RECIPE.find_ridges(grey).problem.advice


def test_a_small_sensor_needs_only_to_be_covered():
    assert RECIPE.find_ridges(render_whorl((96, 96))[0]).problem is None


def test_the_default_ignores_the_background_and_the_paper_does_not():
    grey, disc = render_whorl()
    _, around = render_whorl(radius=140)
    dirty = np.where(around, grey, grey + np.random.default_rng(1).integers(-9, 10, disc.shape))
    dirty = dirty.astype(np.uint8)
    assert np.array_equal(
        RECIPE.extract_features(dirty, RECIPE.find_ridges(grey)), RECIPE.extract_features(grey)
    )
    assert compute_distance(grey, dirty) < 0.01  # The outline may move by a cell.
    assert compute_distance(grey, dirty, PAPER_RECIPE) > 0.05


def test_a_fainter_print_has_nearly_the_same_features():
    strong, faint = render_whorl()[0], render_whorl(depth=60)[0]
    assert compute_distance(strong, faint) < 0.1 * compute_distance(
        strong, faint, replace(RECIPE, evening=0)
    )


def test_normalisation_removes_uneven_pressure():
    grey, _ = render_whorl()
    grey = np.rint(190 - (190.0 - grey) * np.linspace(0.3, 1.2, 312)).astype(np.uint8)
    normalised = normalise_contrast(grey, RECIPE.find_ridges(grey).mask, 10)
    for patch in normalised[160:210, 70:110], normalised[160:210, 200:240]:
        assert patch.mean() == pytest.approx(NORMALISED_MEAN, abs=3)
        assert patch.std() == pytest.approx(NORMALISED_DEVIATION, abs=3)


def test_pooled_patterns_are_rotation_invariant():
    grey = render_whorl((320, 320), centre=(100, -200), radius=500)[0]
    assert compute_distance(grey, np.rot90(grey)) < 0.02
    assert compute_distance(grey, np.rot90(grey), replace(RECIPE, pool_turns=False)) > 0.5


def test_the_paper_form_is_the_histogram_of_the_whole_scan():
    grey, _ = render_whorl()
    counts = compute_reference_wcbf(grey, 0.15 * grey.std(), sigma=1.5, radius=2, levels=27)
    assert PAPER_RECIPE.extract_features(grey) == pytest.approx(
        counts.ravel() / counts.sum(), abs=1e-4
    )


@given(
    shape=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    top=st.sampled_from([1, 20, 256]),
    recipe=st.builds(
        WcbfRecipe, foreground=st.booleans(), pool_turns=st.booleans(), root=st.booleans()
    ),
)
def test_frequencies_sum_to_one_for_any_scan(shape, top, recipe):
    grey = np.random.default_rng(0).integers(0, top, shape, np.uint8)
    grey.flags.writeable = False
    features = recipe.extract_features(grey)
    assert features.dtype == np.float32 and features.shape == (recipe.length,)
    assert np.array_equal(features, recipe.extract_features(grey, recipe.find_ridges(grey)))
    for frequencies in np.split(features**2 if recipe.root else features, len(recipe.scales)):
        assert round(float(frequencies.sum()), 4) in (0, 1)


@pytest.mark.parametrize("recipe", [RECIPE, PAPER_RECIPE])
def test_recipe_serialises_every_field(recipe):
    stored = msgspec.json.encode(recipe)
    assert set(msgspec.json.decode(stored)) == {"name", *recipe.__struct_fields__}
    assert msgspec.json.decode(stored, type=WcbfRecipe) == recipe


@pytest.mark.parametrize(
    "stored",
    [
        {"name": "face"},
        {"levels": 8},
        {"scales": []},
        {"scales": [{"sigma": 1e9, "radius": 2, "threshold": 0.15, "gain": 1}]},
        {"colour": True},
    ],
)
def test_a_damaged_recipe_is_refused(stored):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(stored, WcbfRecipe)


def test_colour_image_is_a_value_error():
    with pytest.raises(ValueError, match="HxW"):
        RECIPE.extract_features(np.zeros((40, 40, 3), np.uint8))


def test_ridge_patches_are_distinct_and_inside_the_mask():
    mask = RECIPE.find_ridges(render_whorl()[0]).mask
    grey = np.random.default_rng(0).integers(0, NORMALISED_MEAN, mask.shape, np.uint8)
    patches = select_ridge_patches(grey, mask, 112, 5)
    assert len({patch.tobytes() for patch in patches}) == 5
    assert all(patch.shape == (112, 112) and patch.max() < NORMALISED_MEAN for patch in patches)


@pytest.mark.parametrize("shape", [(96, 96), (50, 300), (113, 119)])
def test_small_scan_is_padded_to_the_patch_size(shape):
    for patch in select_ridge_patches(np.zeros(shape, np.uint8), np.ones(shape, bool), 112, 2):
        assert patch.shape == (112, 112)
        assert (patch == 0).sum() == min(shape[0], 112) * min(shape[1], 112)
