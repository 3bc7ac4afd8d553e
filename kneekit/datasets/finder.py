"""Find every frontal knee in a radiograph: a glance at the whole picture, then a closer look at each candidate.

One small network does both. Each cell of its output says whether a joint is near, where, and how wide.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from kneekit.datasets.images import checked_image
from kneekit.datasets.pixels import cut_out
from kneekit.datasets.runtime import MODELS, infer

FINDER = MODELS / "finder.onnx"
CELL = 16  # This and the lengths below are in pixels of what the network is shown.
NEAR, X, Y, WIDTH, NEGATIVE, METAL = range(6)  # The network's channels.
USUAL_WIDTH = 56
CLOSE_LOOK = 96
GLANCES = (144, 288, 576)  # The side of a square with the glance's area. A later one finds smaller knees.
SMALLEST_SEEN = 24
LONGEST_GLANCE = 2048
WORTH_A_LOOK, SURE, SURELY_METAL = 0.2, 0.8, 0.5
MOST_CANDIDATES = 8
SETTLED = 0.04  # A look that moves the knee by less than this share of its width is the last.


@dataclass(frozen=True)
class Knee:
    """The joint's centre and the tibial plateau's width, in the image's own pixels."""

    x: float
    y: float
    width: float
    confidence: float = 1.0
    is_negative: bool = False
    metal: float = 0.0

    @property
    def has_metal(self) -> bool:
        return self.metal > SURELY_METAL

    def distance(self, other: "Knee") -> float:
        """In widths of this knee: between the centres, or between the widths if that is more."""
        return (
            max(float(np.hypot(self.x - other.x, self.y - other.y)), abs(self.width - other.width))
            / self.width
        )

    def mirrored(self, image: np.ndarray) -> "Knee":
        return replace(self, x=image.shape[1] - 1 - self.x)

    def is_cut_off(self, rows: int, columns: int) -> bool:
        return (
            min(self.x, columns - self.x) < 0.4 * self.width or min(self.y, rows - self.y) < 0.1 * self.width
        )


class Findings(NamedTuple):
    knees: list[Knee]
    guess: Knee | None  # the likeliest of what was not taken for a frontal knee
    has_metal: bool  # anywhere

    def one_knee(self, image: np.ndarray, side: str = "left") -> Knee:
        """The knee of an image that has one grade. A grade vouches for a knee, so a guess will do, or the middle."""
        rows, columns = image.shape
        knees = self.knees or [self.guess or Knee((columns - 1) / 2, (rows - 1) / 2, 0.8 * columns)]
        return knees[-1 if side == "right" else 0]


def cell_centres(rows: int, columns: int) -> np.ndarray:
    """The x and y of each cell of a view, from its middle."""
    return np.array(np.meshgrid(*(np.arange(CELL / 2, side, CELL) - side / 2 for side in (columns, rows))))


def full_contrast(view: np.ndarray) -> np.ndarray:
    return cv2.normalize(view, view.copy(), 0, 255, cv2.NORM_MINMAX)


def _look(
    image: np.ndarray, x: float, y: float, step: float, shape: tuple[int, int], finder: Path
) -> np.ndarray:
    """A column for each cell, with its chances, and its knee in the image's pixels. `step` is the view's pixel."""
    view = full_contrast(cut_out(image, x, y, step, *shape))
    cells = infer(finder, view[None])[0][0].astype(float)
    cells[[NEAR, NEGATIVE, METAL]] = 1 / (1 + np.exp(-cells[[NEAR, NEGATIVE, METAL]].clip(-50, 50)))
    cells[[X, Y]] = (cell_centres(*shape) + CELL * cells[[X, Y]]) * step + np.reshape([x, y], (2, 1, 1))
    cells[WIDTH] = USUAL_WIDTH * np.exp(cells[WIDTH].clip(-3, 3)) * step
    return cells


def _vote(cells: np.ndarray) -> tuple[Knee, np.ndarray]:
    """The knee that the surest cell and those that agree with it see, and which cells those are."""
    surest = cells[:, cells[NEAR].argmax()]
    agree = np.hypot(cells[X] - surest[X], cells[Y] - surest[Y]) < surest[WIDTH] / 2
    mean = np.average(cells[:, agree], axis=1, weights=cells[NEAR, agree] ** 2 + 1e-12).tolist()
    return Knee(mean[X], mean[Y], mean[WIDTH], float(surest[NEAR]), mean[NEGATIVE] > 0.5), agree


def _look_closer(image: np.ndarray, knee: Knee, finder: Path) -> Knee:
    for _ in range(4):
        cells = _look(image, knee.x, knee.y, knee.width / USUAL_WIDTH, (CLOSE_LOOK, CLOSE_LOOK), finder)
        middle = cells[:, 1:-1, 1:-1].reshape(len(cells), -1)
        before, knee = knee, replace(_vote(middle)[0], metal=float(middle[METAL].max()))
        if (
            knee.confidence < WORTH_A_LOOK
            or knee.distance(before) < SETTLED
            or knee.width > 2 * max(image.shape)
        ):
            break
    return knee


def _search(image: np.ndarray, finder: Path) -> Findings:
    knees: list[Knee] = []
    doubtful: list[Knee] = []
    (rows, columns), metal = image.shape, 0.0
    for side in GLANCES:
        step = max(np.sqrt(image.size) / side, max(image.shape) / LONGEST_GLANCE)
        shape = (32 * int(np.ceil(rows / step / 32)), 32 * int(np.ceil(columns / step / 32)))
        cells = _look(image, (columns - 1) / 2, (rows - 1) / 2, step, shape, finder)
        metal = metal or cells[METAL].max()
        for candidate in itertools.islice(_candidates(cells), MOST_CANDIDATES):
            if _is_new(candidate, knees):
                knee = _look_closer(image, candidate, finder)
                if (
                    knee.confidence > WORTH_A_LOOK
                    and _is_new(knee, knees)
                    and 0 < knee.x < columns
                    and 0 < knee.y < rows
                ):
                    (knees if knee.confidence > SURE else doubtful).append(knee)
        if step < 2 or (knees and min(knee.width for knee in knees) > SMALLEST_SEEN * step):
            break
    return Findings(
        knees, max(doubtful, key=lambda knee: knee.confidence, default=None), bool(metal > SURELY_METAL)
    )


def _candidates(cells: np.ndarray) -> Iterator[Knee]:
    cells = cells[:, cells[NEAR] > WORTH_A_LOOK]
    while cells.size:
        candidate, agree = _vote(cells)
        yield candidate
        cells = cells[:, ~agree]


def _is_new(knee: Knee, knees: list[Knee]) -> bool:
    return all(np.hypot(knee.x - one.x, knee.y - one.y) > 0.7 * max(knee.width, one.width) for one in knees)


def leans_right(image: np.ndarray) -> bool:
    """True of exactly one of an image and its mirror, unless they are the same."""
    sums = cv2.reduce(image, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[0].astype(np.int64)
    moment = sums @ np.arange(1 - len(sums), len(sums), 2)
    return bool(moment > 0) if moment else image.tobytes() > image[:, ::-1].tobytes()


def search(image: np.ndarray, finder: Path = FINDER) -> Findings:
    # An image and its mirror are searched as the same picture, so that they get the same answer.
    if leans_right(image):
        knees, guess, has_metal = search(cv2.flip(image, 1), finder)
        return Findings(
            [knee.mirrored(image) for knee in knees[::-1]], guess and guess.mirrored(image), has_metal
        )
    found = _search(image, finder)
    found.knees.sort(key=lambda knee: knee.x)
    return found


def find_knees(image: np.ndarray) -> list[Knee]:
    """Every upright frontal knee of an 8-bit grey image, from the picture's left."""
    return search(checked_image(image)).knees
