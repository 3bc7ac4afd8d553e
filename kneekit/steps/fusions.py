"""Fuse a run's best backbones from their stored predictions."""

import numpy as np
import pandas as pd

from kneekit import fusion
from kneekit.errors import KneekitError
from kneekit.evaluation.metrics import prediction_table
from kneekit.evaluation.results import ranked, refresh_metrics
from kneekit.lesson import Run
from kneekit.runs import RunFolder

MEMBERS = 3


def best_backbones(run: RunFolder) -> list[str]:
    """The best three on the monitored split, or as many as there are."""
    return ranked(run, run.trained_backbones())[:MEMBERS]


def can_fuse(run: Run, name: str) -> bool:
    members = best_backbones(run)
    run.check_identity()
    if len(members) < 2:
        print(f"Note: {name.replace('_', ' ')} is skipped, because this run has only one trained backbone.")
    return len(members) >= 2


def save_fusion(run: RunFolder, name: str, members: list[str], predictions: pd.DataFrame) -> None:
    with run.shared_files():
        if members != best_backbones(run):
            raise KneekitError(
                f"A better backbone finished while {name} was computed. Run this lesson again."
            )
        record = run.record
        record["fusions"][name] = members
        run.write_record(record)
        run.write_table(run.file("predictions", name), predictions)
    refresh_metrics(run)


def _learned(run: Run, learn: fusion.Learner, members: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    published = run.settings.protocol == "published"
    fitted = (rows["split"] == ("test" if published else "val")).to_numpy()
    grades, groups = rows["grade"].to_numpy()[fitted], rows["group"].to_numpy()[fitted]
    probabilities = learn(members[:, fitted], grades)(members)
    if not published:  # `published` scores the very rows that it was fitted on: that is its leak.
        probabilities[fitted] = fusion.out_of_fold(
            learn, members[:, fitted], grades, groups, run.settings.seed
        )
    return probabilities


def fuse(run: Run, name: str) -> None:
    """Store score, decision, meta or calibrated fusion of the run's best backbones."""
    if not can_fuse(run, name):
        return
    chosen, rows, recipe = best_backbones(run), run.rows("val", "test"), run.recipe
    members, predicted = run.probabilities(chosen), None
    if name == "score_fusion":
        probabilities = fusion.score_fusion(members)
    elif name == "decision_fusion":
        by_protocol = "lowest" if run.settings.protocol == "published" else "mean_score"
        ties = by_protocol if recipe.vote_ties == "by_protocol" else recipe.vote_ties
        probabilities, predicted = fusion.decision_fusion(members, ties)
    elif name == "meta_fusion":
        inputs = fusion.votes(members) if recipe.meta_inputs == "votes" else members
        probabilities = _learned(run, fusion.fit_meta, inputs, rows)
    elif name == "calibrated_fusion":
        probabilities = _learned(run, fusion.fit_calibrated, members, rows)
    else:
        raise KneekitError(f"'{name}' is not a fusion of predictions.")
    save_fusion(run, name, chosen, prediction_table(rows, probabilities, predicted))
