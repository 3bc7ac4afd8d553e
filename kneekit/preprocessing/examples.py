"""Inputs with their grades, and the targets that a network learns from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kneekit.datasets import Dataset, map_files, read_image, typical_outline
from kneekit.datasets.thumbnails import OUTLINE_SIDE, thumbnail
from kneekit.grades import GRADE_COUNT
from kneekit.preprocessing.prepare import prepare
from kneekit.recipe import Recipe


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
