"""Read radiographs. One rule for every format: decode to grey at full depth, then stretch to 8 bits."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from kneekit.errors import KneekitError

T = TypeVar("T")
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"}


def decode(path: Path) -> np.ndarray:
    """The file's grey values at their own depth."""
    # Python opens the file because cv2.imread cannot open every name on Windows.
    try:
        content = np.fromfile(path, np.uint8)
        image = cv2.imdecode(content, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH) if content.size else None
    except OSError as error:
        raise KneekitError(f"{path}: {error.strerror}") from error
    if image is None:
        raise KneekitError(f"{path}: damaged, or not an image")
    return image


def stretch(image: np.ndarray) -> np.ndarray:
    """Map the image's own darkest and brightest values to 0 and 255."""
    low, high = float(image.min()), float(image.max())
    gain = 255 / (high - low) if high > low else 0
    return cv2.convertScaleAbs(image, alpha=gain, beta=-low * gain)


def read_image(path: Path) -> np.ndarray:
    return stretch(decode(path))


def map_files(function: Callable[[Path], T], paths: Sequence[Path]) -> list[T]:
    """Apply `function` to each file, on all cores. Every unreadable file is named in one error."""

    def attempt(path: Path) -> T | KneekitError:
        try:
            return function(path)
        except KneekitError as error:
            return error

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        results = list(pool.map(attempt, paths))
    if faults := [f"  {result}" for result in results if isinstance(result, KneekitError)]:
        raise KneekitError("\n".join(["These files cannot be read. Replace or remove them:", *faults]))
    return [result for result in results if not isinstance(result, KneekitError)]
