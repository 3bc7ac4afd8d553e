"""The steps that every image gets, in training and after it."""

import cv2
import numpy as np

from kneekit.datasets import is_negative
from kneekit.recipe import Recipe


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


def prepare(image: np.ndarray, recipe: Recipe, typical: np.ndarray) -> np.ndarray:
    """Turn a negative back, crop, resize, then CLAHE. `typical` is the training set's typical outline."""
    if recipe.fix_negatives and is_negative(image, typical):
        image = 255 - image
    image = crop_centre(image, recipe.keep_rows, recipe.keep_columns)
    image = resize(image, recipe.height, recipe.width)
    return clahe(image, recipe.clahe_clip, recipe.clahe_tiles)
