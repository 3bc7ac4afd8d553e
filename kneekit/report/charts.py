"""Charts of runs, which the lessons and the report share."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import auc

from kneekit.config.grades import GRADE_LABELS
from kneekit.config.protocol import SPLIT_TITLES
from kneekit.report.figures import COLOURS, GRADE_COLOURS, Picture, canvas, picture, themed
from kneekit.report.paper import in_table_order, paper_dataset, paper_scores
from kneekit.runs.experiments import Experiment
from kneekit.runs.results import StoredRun, model_title
from kneekit.stats.intervals import over_seeds, with_interval
from kneekit.stats.metrics import confusion, roc_curves


def _draw_roc(axes: Any, predictions: pd.DataFrame, with_areas: bool) -> None:
    for grade, curve in roc_curves(predictions).items():
        label = GRADE_LABELS[grade] + f": AUC {auc(*curve):.2f}" * with_areas
        axes.plot(*curve, color=GRADE_COLOURS[grade], label=label)
    axes.plot([0, 1], [0, 1], ":", color="0.5")


def _draw_history(axes: Any, run: StoredRun, model: str, measure: str) -> None:
    history = run.history(model)
    for column, split, style in (measure, "train", "--o"), (f"val_{measure}", run.monitor, "-o"):
        axes.plot(history["epoch"], history[column], style, markersize=4, label=SPLIT_TITLES[split])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))


@themed()
def learning_curves(run: StoredRun, model: str) -> Picture:
    figure, pair = canvas(1, 2, (9, 3.3))
    for axes, measure in zip(pair, ("accuracy", "loss"), strict=True):
        _draw_history(axes, run, model, measure)
        axes.set(xlabel="epoch", ylabel=measure)
        axes.legend()
    figure.suptitle(run.label(model))
    return picture(figure, f"Accuracy and loss of {model} after each epoch", run.caption())


@themed()
def confusion_and_roc(run: StoredRun, model: str, split: str | None = None) -> Picture:
    split = split or run.monitor
    predictions = run.predictions(model, split)
    figure, (left, right) = canvas(1, 2, (9, 3.9))
    counts = confusion(predictions)
    sns.heatmap(counts, annot=True, fmt="d", cmap="Blues", cbar=False, yticklabels=GRADE_LABELS, ax=left)
    left.set(xlabel="predicted grade", ylabel="true grade")
    left.tick_params(axis="y", rotation=0)
    _draw_roc(right, predictions, with_areas=True)
    right.set(xlabel="false positive rate", ylabel="true positive rate")
    right.legend(loc="lower right")
    figure.suptitle(run.label(model))
    return picture(figure, f"Confusion matrix and ROC curves of {model}", run.caption(split))


@themed()
def training_times(run: StoredRun) -> Picture:
    # For each image, because a preview's epochs are shorter.
    thousands = {
        model: run.history(model)["images"].median() / 1000
        for model in filter(run.has_history, run.backbones)
    }
    seconds = pd.Series(
        {run.label(model): run.epoch_seconds(model) / count for model, count in thousands.items()}
    )
    figure, axes = canvas(size=(7, 1.1 + 0.35 * len(seconds)))
    sns.barplot(x=seconds, y=seconds.index, color=COLOURS[0], ax=axes)
    axes.set(xlabel="seconds to train on 1,000 images", ylabel=None)
    return picture(figure, "Bar chart of each backbone's training time for 1,000 images", run.caption())


def _panels(run: StoredRun, models: Sequence[str], **options: Any) -> tuple[Figure, list[Any]]:
    columns = min(len(models), 4)
    rows = -(-len(models) // columns)
    figure, grid = canvas(rows, columns, (2.3 * columns + 1.5, 2.3 * rows + 0.4), squeeze=False, **options)
    for axes in grid.flat[len(models) :]:
        axes.set_visible(False)
    for axes, model in zip(grid.flat, models, strict=False):
        axes.set_title(run.label(model).replace(" (", "\n("), fontsize="medium")
    return figure, list(grid.flat[: len(models)])


@themed()
def all_roc_curves(run: StoredRun) -> Picture:
    figure, panels = _panels(run, models := run.finished())
    for axes, model in zip(panels, models, strict=True):
        _draw_roc(axes, run.predictions(model, "test"), with_areas=False)
        axes.set(xticks=[0, 1], yticks=[0, 1])
    panels[0].set(xlabel="false positive rate", ylabel="true positive rate")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return picture(figure, "ROC curves of each model, one for each grade", run.caption("test"))


@themed()
def all_learning_curves(run: StoredRun) -> Picture:
    figure, panels = _panels(run, models := list(filter(run.has_history, run.finished())), sharey=True)
    for axes, model in zip(panels, models, strict=True):
        _draw_history(axes, run, model, "accuracy")
    panels[0].set(xlabel="epoch", ylabel="accuracy")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return picture(figure, "Accuracy of each trained model after each epoch", run.caption())


def accuracy_by_run(runs: Sequence[StoredRun]) -> Picture:
    return accuracy_by_experiment([Experiment([[run]]) for run in runs])


@themed()
def accuracy_by_experiment(experiments: Sequence[Experiment]) -> Picture:
    """A panel for each dataset, with the paper's figures where it has any."""
    datasets: dict[str, list[Experiment]] = {}
    for one in experiments:
        datasets.setdefault(one.first.record.settings.dataset, []).append(one)
    rows = [in_table_order(model for one in some for model in one.models) for some in datasets.values()]
    labels = {
        one: "\n(".join(textwrap.fill(part, 48) for part in one.title.split(" (", 1)) for one in experiments
    }
    heights = [
        0.9
        + max(
            len(models) * (0.1 + 0.06 * len(some)), sum(0.2 + 0.15 * labels[one].count("\n") for one in some)
        )
        for models, some in zip(rows, datasets.values(), strict=True)
    ]
    figure, grid = canvas(len(datasets), 1, (10, sum(heights)), squeeze=False, height_ratios=heights)
    for axes, models, (name, some) in zip(grid.flat, rows, datasets.items(), strict=True):
        claimed = paper_scores(paper_dataset(some[0].first))["accuracy"].reindex(models)
        if claimed.notna().any():
            axes.plot(
                100 * claimed, range(len(models)), "k|", markersize=17, markeredgewidth=2, label="the paper"
            )
        offsets = np.linspace(-0.4, 0.4, len(some) + 2)[1:-1]
        for one, offset, colour, marker in zip(some, offsets, cycle(COLOURS), cycle("osD^v")):
            found = [with_interval(over_seeds(one.predictions(model))["accuracy"]) for model in one.models]
            value, low, high = 100 * np.reshape(found, (-1, 3)).T
            places = [models.index(model) + offset for model in one.models]
            axes.hlines(places, low, high, color=colour, linewidth=1)
            axes.plot(value, places, marker, color=colour, markersize=5, label=labels[one])
        axes.set(
            title=name,
            xlabel="test accuracy in percent, with its 95% interval",
            ylim=(len(models) - 0.5, -0.5),
        )
        axes.set_yticks(range(len(models)), map(model_title, models))
        axes.grid(axis="y", visible=False)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return picture(
        figure, "Test accuracy of each model in each run with its 95% interval, beside the paper's"
    )
