"""From radiographs to what a network is shown, in training and after it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import pandas as pd

from kneekit.config.errors import KneekitError, note, option
from kneekit.config.grades import GRADE_COUNT
from kneekit.config.recipe import Recipe
from kneekit.datasets.dataset import Dataset
from kneekit.datasets.finder import Knee, search
from kneekit.datasets.framing import frame_joint, frame_knee
from kneekit.datasets.images import read_image
from kneekit.datasets.parallel import map_files
from kneekit.datasets.pixels import OUTLINE_SIDE, is_negative, thumbnail, typical_outline

MOST_WITHOUT_A_KNEE = 0.05


def crop_centre(image: np.ndarray, keep_rows: float, keep_columns: float) -> np.ndarray:
    top = int(image.shape[0] * (1 - keep_rows) / 2 + 0.25)
    left = int(image.shape[1] * (1 - keep_columns) / 2 + 0.25)
    return image[top : max(image.shape[0] - top, top + 1), left : max(image.shape[1] - left, left + 1)]


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    # Averaging over areas keeps fine bone texture from turning into noise; it cannot enlarge smoothly.
    shrinks = image.shape[0] >= height and image.shape[1] >= width
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def clahe(image: np.ndarray, clip: float, tiles: int) -> np.ndarray:
    # OpenCV reads a limit of 0 as "no limit"; a recipe means "no CLAHE".
    return cv2.createCLAHE(clip, (tiles, tiles)).apply(image) if clip else image


def _graded_knee(image: np.ndarray, recipe: Recipe) -> Knee:
    findings = search(image)
    if len(findings.knees) > 1 and recipe.two_knees == "stop":
        raise KneekitError(f"This image shows {len(findings.knees)} knees. {_which_knee()}")
    return findings.one_knee(image, recipe.two_knees)


def _which_knee() -> str:
    return (
        f"Say which one the grade is of, with {option('override', 'framing=finder,two_knees=left')} or right: "
        "that is the picture's side, and usually not the patient's. If it varies, save each knee as its own image."
    )


def prepare(image: np.ndarray, recipe: Recipe, typical: np.ndarray, knee: Knee | None = None) -> np.ndarray:
    """Turn a negative back, crop, frame or resize, then CLAHE. `typical` is the training set's typical outline."""
    if recipe.framing == "finder":
        knee = knee or _graded_knee(image, recipe)
        knee = replace(knee, is_negative=knee.is_negative and recipe.fix_negatives)
        image = frame_knee(image, knee, recipe.height, recipe.width)
    else:
        if recipe.fix_negatives and is_negative(image, typical):
            image = 255 - image
        image = crop_centre(image, recipe.keep_rows, recipe.keep_columns)
        image = (frame_joint if recipe.framing == "edges" else resize)(image, recipe.height, recipe.width)
    return clahe(image, recipe.clahe_clip, recipe.clahe_tiles)


def check_knees(dataset: Dataset, recipe: Recipe) -> None:
    """Before a run that frames by the finder starts: stop at images with two knees, and own up to those with none."""
    counts = np.array(map_files(lambda path: len(search(read_image(path)).knees), dataset.paths()))

    def some(chosen: np.ndarray) -> str:
        return f"{chosen.sum():,} of {len(chosen):,} images, such as {', '.join(dataset.table['image'][chosen][:3])}"

    if (counts > 1).any() and recipe.two_knees == "stop":
        raise KneekitError(f"There is more than one knee in {some(counts > 1)}. {_which_knee()}")
    if np.mean(counts == 0) > MOST_WITHOUT_A_KNEE:
        raise KneekitError(
            f"The finder sees no upright frontal knee in {some(counts == 0)}. "
            f"Remove them, or train with {option('override', 'framing=none')}."
        )
    if (counts == 0).any():
        note(
            f"the finder is sure of no knee in {some(counts == 0)}. They are framed by its best guess, or whole."
        )


@dataclass(frozen=True)
class Examples:
    inputs: np.ndarray  # uint8 images (n, height, width), or feature vectors (n, length)
    grades: np.ndarray

    def __len__(self) -> int:
        return len(self.grades)


def training_outline(dataset: Dataset, split: pd.DataFrame) -> np.ndarray:
    """The typical outline that negatives are told by, from a spread of the training images."""
    images = split["image"][split["split"] == "train"]
    paths = dataset.paths(images.iloc[:: max(len(images) // 400, 1)])
    return typical_outline(map_files(lambda path: thumbnail(read_image(path), OUTLINE_SIDE), paths))


def load_examples(dataset: Dataset, rows: pd.DataFrame, recipe: Recipe, typical: np.ndarray) -> Examples:
    """Read and prepare the images that some rows of a split name."""
    images = map_files(lambda path: prepare(read_image(path), recipe, typical), dataset.paths(rows["image"]))
    return Examples(np.stack(images), rows["grade"].to_numpy())


def soft_targets(grades: np.ndarray, recipe: Recipe) -> np.ndarray:
    """One-hot rows, with some of each moved to the neighbouring grades and some spread over all.

    With no smoothing, cross-entropy on these rows is the paper's sparse categorical cross-entropy.
    """
    neighbours = recipe.ordinal_smoothing * (np.eye(GRADE_COUNT, k=1) + np.eye(GRADE_COUNT, k=-1))
    table = neighbours + np.diag(1 - neighbours.sum(axis=1))
    table = (1 - recipe.label_smoothing) * table + recipe.label_smoothing / GRADE_COUNT
    return table.astype(np.float32)[grades]
