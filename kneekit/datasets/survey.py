"""One pass over a dataset's files: their properties, negatives, twins and groups."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneekit.datasets.dataset import Dataset
from kneekit.datasets.images import decode, map_files, stretch
from kneekit.datasets.thumbnails import is_negative, shows_two_knees, typical_outline
from kneekit.datasets.twins import find_twins, link_groups, twin_thumbnails


@dataclass(frozen=True, eq=False)
class Survey:
    # The dataset's table, and height, width, bits, brightness, contrast, two_knees, negative, has_twin, group.
    files: pd.DataFrame
    twins: pd.DataFrame  # see find_twins; first and second are row numbers of `files`
    thumbnails: np.ndarray


def _examine(path: Path) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    stored = decode(path)
    coarse, fine = twin_thumbnails(stretch(stored))
    properties = {
        "height": stored.shape[0],
        "width": stored.shape[1],
        "bits": 8 * stored.itemsize,
        "brightness": float(coarse.mean()),
        "contrast": float(coarse.std()),
        "two_knees": shows_two_knees(*stored.shape),
    }
    return properties, coarse, fine


def survey(dataset: Dataset) -> Survey:
    properties, coarse_list, fine_list = zip(*map_files(_examine, dataset.paths()), strict=True)
    coarse = np.stack(coarse_list)
    files = dataset.table.join(pd.DataFrame(properties))
    twins = find_twins(coarse, np.stack(fine_list))
    typical = typical_outline(coarse)
    files["negative"] = ~files["two_knees"] & np.array([is_negative(small, typical) for small in coarse])
    files["has_twin"] = files.index.isin([*twins["first"], *twins["second"]])
    files["group"] = link_groups(twins, files["patient"])
    return Survey(files, twins, coarse)
