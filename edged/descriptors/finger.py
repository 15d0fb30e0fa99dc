"""Fingerprint features: ridge segmentation, contrast normalisation and WCBF histograms."""

from typing import Annotated, NamedTuple

import cv2
import msgspec
import numpy as np
from msgspec import Meta

from edged.descriptors.wcbf import PATTERN_COUNT, get_margin, wcbf
from edged.imaging.arrays import Flags, Floats, Image
from edged.protocol.verdict import Reason

CELL = 8
"""The side of a mask cell in pixels: about one ridge period at 500 dpi."""

NORMALISED_MEAN, NORMALISED_DEVIATION = 140, 45
"""Grey levels of a normalised scan. WCBF divides by the pixel value, so black is avoided."""

NOISE_DEVIATION = 2
"""The sensor noise in grey levels, which normalisation must not amplify."""


class RidgeRegion(NamedTuple):
    """An HxW mask of the ridges, and the `reason` of an `unknown` verdict if it is too small."""

    mask: Flags
    problem: Reason | None


class Scale(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One histogram's arguments to `wcbf`. `threshold` is a fraction of the standard deviation."""

    sigma: Annotated[float, Meta(ge=0.3, le=16)]
    radius: Annotated[int, Meta(ge=1, le=32)]
    threshold: Annotated[float, Meta(gt=0, le=10)]
    gain: Annotated[float, Meta(gt=0, le=1000)]


class EncoderPatches(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Further features: the mean output of an image encoder on `count` ridge patches."""

    encoder_id: str
    feature_count: Annotated[int, Meta(ge=1, le=65_536)]
    count: Annotated[int, Meta(ge=1, le=32)] = 5


class WcbfRecipe(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="wcbf", tag_field="name"
):
    """Every parameter of the fingerprint features. `PAPER_RECIPE` is the paper's own form."""

    scales: Annotated[tuple[Scale, ...], Meta(min_length=1, max_length=16)] = (
        Scale(sigma=1.1, radius=1, threshold=0.4, gain=6.0),
        Scale(sigma=1.5, radius=2, threshold=0.15, gain=8.0),
        Scale(sigma=1.5, radius=3, threshold=0.3, gain=8.0),
    )
    levels: Annotated[int, Meta(ge=1, le=255)] = 9
    foreground: bool = True  # Mask the background, which reveals the capture date.
    evening: Annotated[float, Meta(ge=0, le=256)] = (
        6.0  # The sigma of `normalise_contrast`; 0 for none.
    )
    pool_turns: bool = True  # Pool the patterns that are rotations: 12 bins instead of 32.
    root: bool = True  # Take the square root of each bin's relative frequency.
    min_contrast: Annotated[float, Meta(gt=0, le=255)] = 4.0  # Of ridges, in grey levels.
    min_area: Annotated[int, Meta(ge=1)] = 16_000  # Of the mask, in pixels.
    patches: EncoderPatches | None = None

    def __post_init__(self) -> None:
        if not self.levels % 2:
            raise ValueError(f"levels must be odd, got {self.levels}")

    @property
    def length(self) -> int:
        """The number of features: `histogram_length`, then those of `patches`."""
        return self.histogram_length + (self.patches.feature_count if self.patches else 0)

    @property
    def histogram_length(self) -> int:
        """The number of WCBF features."""
        return (
            len(self.scales)
            * self.levels
            * (_ROTATION_POOLING.shape[1] if self.pool_turns else PATTERN_COUNT)
        )

    def find_ridges(self, grey: Image) -> RidgeRegion:
        """Segment an HxW uint8 scan. On a small sensor, a third of the scan is enough area."""
        mask = compute_ridge_mask(grey, self.min_contrast)
        area = np.count_nonzero(mask)
        if not area:
            return RidgeRegion(mask, Reason.BLANK_SCAN)
        return RidgeRegion(
            mask, Reason.PARTIAL_SCAN if area < min(self.min_area, grey.size / 3) else None
        )

    def extract_features(self, grey: Image, region: RidgeRegion | None = None) -> Floats:
        """Return float32 (`histogram_length`,) for an HxW uint8 scan; zeros if the mask is empty.

        Pass the result of `find_ridges` as `region` to avoid segmenting again.
        """
        mask = (
            (region or self.find_ridges(grey)).mask
            if self.foreground
            else np.ones(grey.shape, bool)
        )
        if self.evening:
            grey = normalise_contrast(grey, mask, self.evening)
        # The kernel's time is proportional to the area, and a third of a scan is background.
        bounds = _get_bounding_slices(
            mask, max(get_margin(scale.sigma, scale.radius) for scale in self.scales)
        )
        grey, mask = np.ascontiguousarray(grey[bounds]), np.ascontiguousarray(mask[bounds])
        deviation = float(cv2.meanStdDev(grey, mask=mask.view(np.uint8))[1][0, 0])
        frequencies = np.empty((len(self.scales), self.levels, PATTERN_COUNT), np.float32)
        for histogram, scale in zip(frequencies, self.scales, strict=True):
            counts = wcbf(
                grey,
                scale.threshold * max(deviation, 1),
                sigma=scale.sigma,
                radius=scale.radius,
                levels=self.levels,
                gain=scale.gain,
                mask=mask,
            )
            histogram[:] = counts / max(int(counts.sum()), 1)
        features = (frequencies @ _ROTATION_POOLING if self.pool_turns else frequencies).reshape(-1)
        return np.sqrt(features) if self.root else features


PAPER_RECIPE = WcbfRecipe(
    scales=(Scale(sigma=1.5, radius=2, threshold=0.15, gain=1.0),),
    levels=27,
    foreground=False,
    evening=0.0,
    pool_turns=False,
    root=False,
)

ENCODER_RECIPE = WcbfRecipe(
    scales=(Scale(sigma=0.6, radius=1, threshold=0.1, gain=2.0), *WcbfRecipe().scales),
    min_area=112 * 112,  # One patch. A whole little finger can have fewer than 16,000 pixels.
)
"""The histograms that go with `EncoderPatches`."""


def compute_ridge_mask(grey: Image, min_contrast: float) -> Flags:
    """Return an HxW bool mask of the ridged area, eroded by about two cells.

    Ridges are detected by contrast at their wavelength, so shading, smears and the polarity
    of the sensor do not matter. `min_contrast` (grey levels) excludes latent prints.
    """
    if grey.ndim != 2 or grey.dtype != np.uint8:
        raise ValueError(f"grey must be HxW uint8, got {grey.shape} {grey.dtype}")
    mask = np.zeros(grey.shape, np.bool_)
    if min(grey.shape) < CELL:
        return mask
    band_pass = cv2.absdiff(cv2.blur(grey, (3, 3)), cv2.blur(grey, (9, 9)))
    contrast: Floats = np.asarray(
        cv2.blur(_compute_cell_means(band_pass.astype(np.float32)), (3, 3))
    )
    has_ridges = contrast > min_contrast
    if not has_ridges.any():
        return mask
    has_ridges &= contrast > 0.3 * np.quantile(contrast[has_ridges], 0.8)
    cells = cv2.morphologyEx(has_ridges.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    # Creases and smudges are evidence, and so is a second patch, which a matcher may use.
    contours, _ = cv2.findContours(cells, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(cells, contours, -1, (1,), cv2.FILLED)
    cells = cv2.erode(cells, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)), borderValue=(0,))
    inside = cells.repeat(CELL, 1).repeat(CELL, 0)
    mask[: inside.shape[0], : inside.shape[1]] = inside
    return mask


def normalise_contrast(grey: Image, mask: Flags, sigma: float) -> Image:
    """Return HxW uint8 with a uniform local mean and deviation, over `sigma` pixels in `mask`.

    How dark a print is depends on pressure, moisture and material. A model that used it would
    pass any copy that is fainter than those it was trained on.
    """
    if min(grey.shape) < CELL:
        return grey
    pixels = grey.astype(np.float32)
    weight = _compute_cell_means(mask.astype(np.float32))

    def blur_cells(cells: Floats) -> Floats:
        return np.asarray(cv2.GaussianBlur(cells * weight, (0, 0), sigma / CELL))

    def upsample_cells(cells: Floats) -> Floats:
        upsampled = cv2.resize(cells, None, fx=CELL, fy=CELL, interpolation=cv2.INTER_LINEAR)
        rows, columns = (side % CELL for side in grey.shape)
        return np.asarray(cv2.copyMakeBorder(upsampled, 0, rows, 0, columns, cv2.BORDER_REPLICATE))

    total_weight = np.maximum(blur_cells(np.ones_like(weight)), np.float32(1e-6))
    mean = blur_cells(_compute_cell_means(pixels)) / total_weight
    variance = np.maximum(
        blur_cells(_compute_cell_means(pixels * pixels)) / total_weight - mean * mean, 0
    )
    gain = NORMALISED_DEVIATION / np.sqrt(variance + NOISE_DEVIATION**2)
    pixels -= upsample_cells(mean)
    pixels *= upsample_cells(gain)
    return cv2.add(pixels, np.array([NORMALISED_MEAN], np.float64), dtype=cv2.CV_8U)


def select_ridge_patches(grey: Image, mask: Flags, side: int, count: int) -> list[Image]:
    """Return `count` uint8 patches of `side` x `side` pixels; `side` is a multiple of `CELL`.

    Of the positions that contain the most of `mask`, the first is the most central, and each
    further one is the farthest from those before. Pixels outside `mask` become `NORMALISED_MEAN`.
    """
    padding = [(0, max(0, side - length)) for length in grey.shape]
    mask = np.pad(mask, padding)
    grey = np.where(mask, np.pad(grey, padding), np.uint8(NORMALISED_MEAN))
    sums, n = cv2.integral(mask[CELL - 1 :: CELL, CELL - 1 :: CELL].astype(np.uint8)), side // CELL
    coverage = sums[n:, n:] - sums[:-n, n:] - sums[n:, :-n] + sums[:-n, :-n]
    candidates = np.argwhere(coverage == coverage.max())
    index = ((candidates - candidates.mean(axis=0)) ** 2).sum(axis=1).argmin()
    distances, patches = np.full(len(candidates), np.inf), []
    for _ in range(count):
        top, left = candidates[index] * CELL
        patches.append(grey[top : top + side, left : left + side])
        distances = np.minimum(distances, ((candidates - candidates[index]) ** 2).sum(axis=1))
        index = distances.argmax()
    return patches


def _get_bounding_slices(mask: Flags, border: int) -> tuple[slice, slice]:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.s_[max(y - border, 0) : y + height + border, max(x - border, 0) : x + width + border]


def _compute_cell_means(plane: Floats) -> Floats:
    rows, columns = plane.shape[0] // CELL, plane.shape[1] // CELL
    cropped = plane[: rows * CELL, : columns * CELL]
    return np.asarray(cv2.resize(cropped, (columns, rows), interpolation=cv2.INTER_AREA))


def _build_rotation_pooling() -> Floats:
    """Return the 32x12 matrix that sums the patterns whose four pair bits are rotations."""
    canonical_patterns = [
        pattern & 16 | min((pattern & 15) * 17 >> rotation & 15 for rotation in range(4))
        for pattern in range(PATTERN_COUNT)
    ]
    return np.asarray(np.equal.outer(canonical_patterns, np.unique(canonical_patterns)), np.float32)


_ROTATION_POOLING = _build_rotation_pooling()
