"""Show a lesson the real thing: the source, the images, the layers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kneekit.datasets import Dataset, read_image
from kneekit.grades import GRADE_LABELS


@dataclass(frozen=True)
class Source:
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        return f"```python\n{self.text}```"


def source(*functions: Callable[..., Any]) -> Source:
    """The package's real code, so that a lesson cannot drift from what runs."""
    return Source("\n\n".join(map(inspect.getsource, functions)))


def read_rows(dataset: Dataset, rows: pd.DataFrame) -> list[np.ndarray]:
    return [read_image(path) for path in dataset.paths(rows["image"])]


def sample_by_grade(dataset: Dataset, rows: pd.DataFrame, count: int) -> dict[str, list[np.ndarray]]:
    """The same few images of each grade on every run, ready for `plots.gallery`."""
    chosen = rows.sample(frac=1, random_state=0).groupby("grade").head(count)
    return {
        label: read_rows(dataset, chosen[chosen["grade"] == grade])
        for grade, label in enumerate(GRADE_LABELS)
    }


def layer_table(model: Any, prefix: str) -> pd.DataFrame:
    """The layers of a Keras model whose names start with `prefix`."""
    chosen = [layer for layer in model.layers if layer.name.startswith(prefix)]
    rows = [
        (type(layer).__name__, "×".join(map(str, layer.output.shape[1:])), layer.count_params())
        for layer in chosen
    ]
    return pd.DataFrame(
        rows, index=[layer.name for layer in chosen], columns=["kind", "output", "parameters"]
    )
