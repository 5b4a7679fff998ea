"""Converts an image to a model's input: its central square, resized."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from handlens.core.errors import HandlensError
from handlens.pictures.reading import decode_image
from handlens_runtimes.cores import map_short_calls

Pixels = NDArray[np.uint8]  # (..., height, width, RGB)
ImageSource = Path | Image.Image | Pixels
MIN_SIDE = 16
REDUCING_GAP = 1.5  # fast block averaging comes first, down to this multiple of the output side
MAX_BLOCK_SIDE = 16  # pixels along a side; the sum of a larger block would overflow 16 bits
STRIP_SIZE = 300_000  # sums that one thread computes at once, so that they fit the CPU cache and reuse memory


@dataclass(frozen=True)
class PixelGrid:
    side: int
    min_sharpness: float = 0.0  # see `handlens.pictures.screening`

    def __post_init__(self) -> None:
        if not isinstance(self.side, int):
            raise ValueError(f"grid.side must be an integer, got {self.side!r}")
        if not 0 <= self.min_sharpness < 2:
            raise ValueError(f"grid.min_sharpness must be at least 0 and below 2, got {self.min_sharpness}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.side, self.side, 3


def preprocess_image(source: ImageSource, side: int) -> Pixels:
    """Return the central square, `side` pixels wide. Values stay 0-255: each model normalizes its own input."""
    if isinstance(source, np.ndarray):
        image, transform = _convert_frame(source, side), None
    else:
        image, transform = decode_image(source, side)
    if min(image.size) < MIN_SIDE:
        raise HandlensError(f"the image is {image.width} by {image.height} pixels; each side needs {MIN_SIDE}")
    square = crop_central_square(image, side)
    return np.asarray(transform(square) if transform else square)


def crop_central_square(image: Image.Image, side: int) -> Image.Image:
    (width, height), extent = image.size, min(image.size)
    box = (width - extent) / 2, (height - extent) / 2, (width + extent) / 2, (height + extent) / 2
    return image.resize((side, side), Image.Resampling.BILINEAR, box, reducing_gap=REDUCING_GAP)


def crop_array_center(pixels: Pixels, side: int) -> Pixels:
    return pixels[(pixels.shape[0] - side) // 2 :, (pixels.shape[1] - side) // 2 :][:side, :side]


def _convert_frame(frame: Pixels, side: int) -> Image.Image:
    """Downscale with NumPy first: converting a full video frame to a Pillow image takes longer than inference."""
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
        raise HandlensError(f"an array must be uint8 (height, width, RGB), not {frame.dtype} {frame.shape}")
    short_side = min(frame.shape[:2])
    factor = min(int(short_side / side / REDUCING_GAP), MAX_BLOCK_SIDE)
    if factor < 2:
        return Image.fromarray(frame)
    square = crop_array_center(frame, short_side // factor * factor)
    step = factor * max(STRIP_SIZE // (3 * len(square)), 1)
    strips = [square[top : top + step] for top in range(0, len(square), step)]
    planes = np.hstack(map_short_calls(partial(_compute_block_means, factor=factor), strips))
    return Image.merge("RGB", [Image.fromarray(plane) for plane in planes])


def _compute_block_means(pixels: Pixels, factor: int) -> Pixels:
    """Return the mean of each `factor` × `factor` block, with shape (RGB, height, width)."""
    rows = pixels[::factor].astype(np.uint16, order="C")
    for offset in range(1, factor):
        rows += pixels[offset::factor]
    # A sliding sum at every pixel is far faster than a sum per block, because its memory access is contiguous.
    values, sums = rows.ravel(), rows + factor**2 // 2
    for offset in range(3, 3 * factor, 3):
        sums.ravel()[:-offset] += values[offset:]
    return (np.ascontiguousarray(sums[:, ::factor].transpose(2, 0, 1)) // factor**2).astype(np.uint8)
