"""The radiographs that the shipped networks learn from."""

from pathlib import Path

import numpy as np
import pandas as pd

from kneekit.config.files import DATA
from kneekit.datasets.finder import Knee
from kneekit.datasets.images import read_image
from kneekit.datasets.parallel import map_files
from kneekit.datasets.pixels import is_negative, typical_outline

FILM_LABELS = DATA / "films" / "knees.csv"
# Where the average knee of oai has its joint. Single ones differ by some percent, and that averages out.
OAI_KNEE = Knee(111.5, 130, 182)


def oai_files(data_dir: Path, split: str) -> tuple[list[Path], np.ndarray]:
    files = sorted((data_dir / "oai" / split).glob("*/*.png"))
    return files, np.array([int(file.parent.name) for file in files])


def oai_images(files: list[Path]) -> list[np.ndarray]:
    """With negatives turned back."""
    images = map_files(read_image, files)
    typical = typical_outline(images)
    return [255 - image if is_negative(image, typical) else image for image in images]


def labelled_films(data_dir: Path, split: str) -> dict[Path, list[Knee]]:
    labels = pd.read_csv(FILM_LABELS)
    return {
        data_dir / "films" / str(name): [
            Knee(row.x, row.y, row.width, metal=float(row.metal)) for row in rows.dropna().itertuples()
        ]
        for name, rows in labels[labels["split"] == split].groupby("image")
    }
