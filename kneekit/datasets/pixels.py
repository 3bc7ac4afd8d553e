"""Arithmetic on whole images: colour to grey, thumbnails, and what their correlations tell."""

from collections.abc import Iterable

import cv2
import numpy as np


def luma(colour: np.ndarray) -> np.ndarray:
    red, green, blue = (colour[..., channel].astype(np.float64) for channel in range(3))
    # The usual weights, arranged so that grey which was saved as colour comes back without rounding.
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


OUTLINE_SIDE = 8
NEGATIVE_BELOW = -0.5
# An image this wide shows both knees with dark air between them, which reads as a negative of one knee.
TWO_KNEES_ASPECT = 3.0


def thumbnail(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(image.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)


def unit_vectors(images: np.ndarray) -> np.ndarray:
    """Rows of zero mean and length one, so that the dot product of two is their correlation."""
    rows = images.reshape(len(images), -1).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)
    return rows


def typical_outline(images: Iterable[np.ndarray]) -> np.ndarray:
    """The coarse pattern of light and dark that these images share."""
    mean = unit_vectors(np.stack([thumbnail(image, OUTLINE_SIDE) for image in images])).mean(axis=0)
    return unit_vectors(mean[None])[0]


def outline_match(image: np.ndarray, typical: np.ndarray) -> float:
    return float(unit_vectors(thumbnail(image, OUTLINE_SIDE)[None])[0] @ typical)


def shows_two_knees(height: int, width: int) -> bool:
    return width >= TWO_KNEES_ASPECT * height


def is_negative(image: np.ndarray, typical: np.ndarray) -> bool:
    """Whether bone is dark and air is bright."""
    return not shows_two_knees(*image.shape) and outline_match(image, typical) < NEGATIVE_BELOW


def under_heat(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image under a heat map, in RGB."""
    heat = cv2.resize(heat.astype(np.float32), image.shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), 0.55, colours, 0.45, 0)[..., ::-1]


def cut_out(image: np.ndarray, x: float, y: float, step: float, rows: int, columns: int) -> np.ndarray:
    """A view around (x, y), each of whose pixels is `step` of the image's. Beyond the image, its edge goes on."""
    centre, size, limit = np.array([x, y]), np.array([columns, rows]), np.array(image.shape[::-1])
    start = np.floor(centre - (size / 2 + 2) * step).clip(0, limit - 1).astype(int)
    end = np.ceil(centre + (size / 2 + 2) * step + 1).clip(start + 1, limit).astype(int)
    part = image[start[1] : end[1], start[0] : end[0]]
    if step > 1:  # Averaged down first, so that fine texture does not turn into noise.
        part = cv2.resize(
            part, np.ceil((end - start) / step).astype(int).tolist(), interpolation=cv2.INTER_AREA
        )
    scale = np.array(part.shape[::-1]) / (end - start)
    corner = (centre - (size - 1) / 2 * step - start + 0.5) * scale - 0.5
    to_part = np.column_stack([np.diag(step * scale), corner])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(part, to_part, (columns, rows), flags=flags, borderMode=cv2.BORDER_REPLICATE)
