"""A self-contained page of graded images with their Grad-CAM heat maps."""

import base64
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from kneekit.evaluation.pages import render
from kneekit.files import atomic
from kneekit.grades import GRADE_LABELS, PROBABILITY_COLUMNS

MAX_OVERLAYS = 5000


def under_heat(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image under a heat map, in RGB."""
    heat = cv2.resize(heat.astype(np.float32), image.shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), 0.55, colours, 0.45, 0)[..., ::-1]


def overlay(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image, and to its right the same under a heat map, in OpenCV's colour order."""
    return np.hstack([cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), under_heat(image, heat)[..., ::-1]])


def write_overlay_page(
    path: Path, table: pd.DataFrame, pictures: dict[int, np.ndarray], model: str, backbone: str
) -> None:
    encoded = {
        at: base64.b64encode(cv2.imencode(".jpg", picture)[1].tobytes()).decode()
        for at, picture in pictures.items()
    }
    page = render(
        "grades",
        rows=table.to_dict("index"),
        pictures=encoded,
        columns=PROBABILITY_COLUMNS,
        labels=GRADE_LABELS,
        model=model,
        backbone=backbone,
    )
    with atomic(path) as partial:
        partial.write_bytes(page.encode(errors="replace"))
