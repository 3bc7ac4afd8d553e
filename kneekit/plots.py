"""Figures for the lessons. Each is a value that a notebook shows, with its alt text and its caveats."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns

from kneekit.config.grades import GRADE_LABELS, GRADES
from kneekit.config.protocol import SPLIT_TITLES
from kneekit.course.diagrams import knee_anatomy, marked_grades, pipeline
from kneekit.course.schematics import block, fusion, stages
from kneekit.course.upload import upload
from kneekit.datasets.dataset import Dataset
from kneekit.datasets.pixels import under_heat
from kneekit.report.charts import accuracy_by_run, confusion_and_roc, learning_curves, training_times
from kneekit.report.figures import COLOURS, GRADE_COLOURS, Picture, canvas, has_reader, picture, themed
from kneekit.runs.results import StoredRun

__all__ = [
    "COLOURS",
    "GRADE_COLOURS",
    "accuracy_by_run",
    "block",
    "canvas",
    "confusion_and_roc",
    "fusion",
    "gallery",
    "grade_counts",
    "knee_anatomy",
    "knees_by_grade",
    "layer_table",
    "learning_curves",
    "marked_grades",
    "picture",
    "pipeline",
    "sliders",
    "split_counts",
    "stages",
    "training_times",
    "under_heat",
    "upload",
]


@themed()
def gallery(
    rows: Mapping[str, Sequence[np.ndarray] | np.ndarray],
    alt: str,
    titles: Sequence[str] = (),
    note: str = "",
    shape: float | None = None,
    inches: float = 2.6,
) -> Picture:
    """Rows of 8-bit radiographs, each row with its name and each column with its title.

    `shape` is the height over the width that they are drawn at, to undo a recipe's stretching. Each is at most
    `inches` wide.
    """
    everything = [image for images in rows.values() for image in images]
    columns = max(map(len, rows.values()))
    width = min(10 / columns, inches)
    height = width * (shape or max(image.shape[0] / image.shape[1] for image in everything))
    figure, grid = canvas(
        len(rows), columns, (width * columns + 0.9, (height + 0.05) * len(rows) + 0.6), squeeze=False
    )
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for line, (name, images) in zip(grid, rows.items(), strict=True):
        line[0].set_ylabel(name, rotation=0, ha="right", va="center")
        for axes, image in zip(line, images, strict=False):
            axes.imshow(
                image,
                cmap="gray",
                vmin=0,
                vmax=255,
                aspect=shape * image.shape[1] / image.shape[0] if shape else 1,
            )
    for axes, title in zip(grid[0], titles, strict=False):
        axes.set_title(title)
    return picture(figure, alt, note)


@themed()
def grade_counts(grades: Mapping[str, Sequence[int] | np.ndarray | pd.Series], note: str = "") -> Picture:
    """How many images each grade has, in one or several named sets."""
    counts = pd.DataFrame(
        {name: np.bincount(values, minlength=len(GRADES)) for name, values in grades.items()}
    )
    long = counts.assign(grade=GRADE_LABELS).melt("grade", var_name="set", value_name="images")
    figure, axes = canvas()
    sns.barplot(long, x="grade", y="images", hue="set", ax=axes)
    for bars in axes.containers:
        axes.bar_label(bars, fontsize="small")
    axes.legend(title=None)
    return picture(figure, f"Bar chart of images per grade: {', '.join(grades)}", note)


def split_counts(run: StoredRun) -> Picture:
    grades = {title: run.rows(split)["grade"] for split, title in SPLIT_TITLES.items()}
    return grade_counts({title: values for title, values in grades.items() if len(values)}, run.caption())


def knees_by_grade(dataset: Dataset, count: int, note: str = "") -> Picture:
    """The same few images of each grade on every run."""
    chosen = dataset.table.sample(frac=1, random_state=0).groupby("grade").head(count)
    rows = {label: dataset.read(chosen[chosen["grade"] == grade]) for grade, label in enumerate(GRADE_LABELS)}
    return gallery(rows, f"{count} images of each Kellgren-Lawrence grade", note=note)


def layer_table(model: Any, prefix: str) -> pd.DataFrame:
    """The layers of a Keras model whose names start with `prefix`."""
    rows = {
        layer.name: (type(layer).__name__, "×".join(map(str, layer.output.shape[1:])), layer.count_params())
        for layer in model.layers
        if layer.name.startswith(prefix)
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["kind", "output", "parameters"])


def _controls(
    draw: Callable[..., Picture], ranges: dict[str, tuple[float, float, float]]
) -> dict[str, object]:
    from ipywidgets import FloatSlider, IntSlider

    defaults = inspect.signature(draw).parameters
    return {
        name: (IntSlider if isinstance(step, int) else FloatSlider)(
            defaults[name].default, min=lowest, max=highest, step=step, continuous_update=False
        )
        for name, (lowest, highest, step) in ranges.items()
    }


def sliders(draw: Callable[..., Picture], **ranges: tuple[float, float, float]) -> None:
    """Show `draw`'s picture, with a slider (lowest, highest, step) for each argument if anyone is there to move it."""
    from IPython.display import display
    from ipywidgets import interactive

    display(
        interactive(lambda **values: display(draw(**values)), **_controls(draw, ranges))
        if has_reader()
        else draw()
    )
