"""How closely a dataset's images are cut around the knee, so that a knee in a whole film can be cut alike."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from kneekit.datasets.finder import Knee, find_knees
from kneekit.datasets.images import stretch
from kneekit.datasets.pixels import cut_out

# In widths of the plateau. The public datasets' crops stay under these, and whole films do not.
TALLEST, WIDEST = 2.1, 3.6


class Crop(BaseModel):
    """The median of some images. Lengths are in widths of the plateau, and are 0 if no knee was found."""

    across: float
    down: float
    above: float  # from the top to the joint
    is_usually_found: bool

    @property
    def is_tight(self) -> bool:
        return 0 < self.down <= TALLEST and self.across <= WIDEST


def _extent(shape: tuple[int, ...], knees: Sequence[Knee]) -> np.ndarray:
    return np.array([shape[1] / len(knees), shape[0], knees[0].y]) / np.mean([knee.width for knee in knees])


def usual_crop(images: Sequence[np.ndarray]) -> Crop:
    extents = [_extent(image.shape, knees) for image in images if (knees := find_knees(image))]
    across, down, above = np.median(extents or [np.zeros(3)], axis=0).round(3).tolist()
    return Crop(across=across, down=down, above=above, is_usually_found=len(extents) >= 0.75 * len(images))


def is_crop(shape: tuple[int, ...], knees: Sequence[Knee]) -> bool:
    """Whether the image holds little more than these joints."""
    return not knees or bool((_extent(shape, knees)[:2] <= (WIDEST, TALLEST)).all())


def share_of(image: np.ndarray, knee: Knee, knees: Sequence[Knee]) -> np.ndarray:
    """The knee's part of an image that is cut into equal columns, or else halfway between neighbours."""
    at, centres = list(knees).index(knee), np.array([one.x for one in knees])
    borders = np.linspace(0, image.shape[1], len(knees) + 1)
    if (np.minimum(centres - borders[:-1], borders[1:] - centres) < knee.width / 2).any():
        borders[1:-1] = (centres[1:] + centres[:-1]) / 2
    return image[:, int(borders[at]) : int(borders[at + 1])]


def crop_like(image: np.ndarray, knee: Knee, crop: Crop) -> np.ndarray:
    rows, columns = round(crop.down * knee.width), round(crop.across * knee.width)
    part = cut_out(image, knee.x, knee.y + rows / 2 - crop.above * knee.width, 1, rows, columns)
    return stretch(255 - part if knee.is_negative else part)
