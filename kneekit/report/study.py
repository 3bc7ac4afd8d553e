"""What a journal asks of one model's predictions: scores, yes or no, calibration, subgroups and readers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.metrics import roc_curve

from kneekit.config.grades import GRADE_LABELS
from kneekit.datasets.covariates import Covariates
from kneekit.report.figures import COLOURS, Picture, canvas, picture, themed
from kneekit.stats.intervals import estimates, over_seeds, resampled_scores, with_interval
from kneekit.stats.measures import Estimate
from kneekit.stats.metrics import confusion, per_grade
from kneekit.stats.yes_or_no import resampled_calibration, resampled_detection, truth_and_chance

Tables = Sequence[pd.DataFrame]


def main_scores(tables: Tables) -> dict[str, Estimate]:
    """Of a table of predictions, with groups, for each seed."""
    count = {"images": Estimate("images", float(np.mean(list(map(len, tables)))))}
    grading = estimates(tables, resampled_scores, ["accuracy", "qwk", "mae"])
    return count | grading | estimates(tables, resampled_detection, ["sensitivity", "specificity", "oa_auc"])


def _rows(rows: dict[str, dict[str, Estimate]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(rows, orient="index")


@dataclass(frozen=True, eq=False)
class Study:
    tables: Tables
    label: str
    caption: str
    covariates: Covariates

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        return main_scores(self.tables)

    @cached_property
    def _all(self) -> pd.DataFrame:
        return pd.concat(self.tables, ignore_index=True)

    def detection(self) -> pd.DataFrame:
        return _rows({self.label: self.scores})[["sensitivity", "specificity", "oa_auc"]]

    def calibration(self) -> pd.DataFrame:
        measures = ["prevalence", "expected", "slope", "brier"]
        return _rows({self.label: estimates(self.tables, resampled_calibration, measures)})

    def confusion(self) -> np.ndarray:
        return confusion(self._all)

    def by_grade(self) -> pd.DataFrame:
        table = per_grade(self._all).head(len(GRADE_LABELS)).set_axis(GRADE_LABELS)
        table.loc[table["support"] == 0, ["recall", "f1"]] = np.nan
        table.loc[self.confusion().sum(axis=0) == 0, "precision"] = np.nan
        return table

    def subgroups(self, header: str) -> pd.DataFrame:
        values, rows = self.covariates.subgroups[header], {}
        for value in values.cat.categories:
            parts = [table[table["image"].map(values) == value] for table in self.tables]
            if parts := [part for part in parts if len(part)]:
                rows[value] = main_scores(parts)
        return _rows(rows).drop(columns="mae").rename_axis(header)

    def agreement(self, header: str) -> pd.DataFrame:
        """On the images that the second reader has graded."""
        second = self.covariates.readers[header]
        tables = [table[table["image"].isin(second.index)] for table in self.tables]
        tables = [table.assign(second=table["image"].map(second)) for table in tables if len(table)]
        if not tables:
            return pd.DataFrame()
        with_model = [table.assign(grade=table["second"]) for table in tables]
        with_first = [table.assign(predicted=table["second"]) for table in tables]
        pairs = {
            "the model and the first reader": tables,
            f"the model and {header}": with_model,
            f"the first reader and {header}": with_first,
        }
        rows = {name: main_scores(some) for name, some in pairs.items()}
        gaps = over_seeds(with_model) - over_seeds(with_first)
        rows["the second row less the third"] = rows[next(iter(pairs))] | {
            name: Estimate(f"{name} gain", *with_interval(gaps[name])) for name in ("accuracy", "qwk")
        }
        return _rows(rows)[["images", "accuracy", "qwk"]]

    @themed()
    def confusion_figure(self) -> Picture:
        figure, axes = canvas(size=(4.6, 4.4))
        sns.heatmap(self.confusion(), annot=True, fmt="d", cmap="Blues", cbar=False, square=True, ax=axes)
        axes.set(xlabel="predicted grade", ylabel="true grade")
        return picture(figure, "The confusion matrix", f"{self.label}, {self.caption}")

    @themed()
    def figure(self) -> Picture:
        truth, chance = truth_and_chance(self._all)
        figure, (left, right) = canvas(1, 2, (8, 3.9))
        if 0 < truth.sum() < len(truth):
            left.plot(*100 * np.array(roc_curve(truth, chance)[:2]), color=COLOURS[0])
            point = 100 - 100 * self.scores["specificity"].value, 100 * self.scores["sensitivity"].value
            left.plot(*point, "o", color=COLOURS[1], label="a predicted grade of 2 or more")
            left.legend(loc="lower right")
        left.set(title="ROC curve", xlabel="100 − specificity, %", ylabel="sensitivity, %")
        parts = np.array_split(np.argsort(chance, kind="stable"), np.clip(len(self.tables[0]) // 30, 1, 10))
        predicted, observed = (
            100 * np.array([values[part].mean() for part in parts]) for values in (chance, truth)
        )
        right.plot(predicted, observed, "-o", color=COLOURS[0])
        right.set(title="Calibration", xlabel="predicted chance, %", ylabel="share with osteoarthritis, %")
        for axes in left, right:
            axes.plot([0, 100], [0, 100], ":", color="0.5")
        alt = "ROC curve and calibration curve for osteoarthritis as yes or no"
        return picture(figure, alt, f"{self.label}, {self.caption}")
