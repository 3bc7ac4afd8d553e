"""What each leak of the published protocol is worth, in points of test accuracy."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kneekit.report.claims import headline_fusion
from kneekit.report.paper import paper_dataset
from kneekit.runs.identity import differ_in_protocol_alone
from kneekit.runs.results import StoredRun
from kneekit.stats.fusions import fit_meta, out_of_fold
from kneekit.stats.intervals import resampled_sums, with_interval
from kneekit.stats.measures import Estimate

Row = dict[str, Any]


def _row(flaw: str, model: str, leaky: float, honest: float, resampled_gap: np.ndarray | None = None) -> Row:
    gap = [leaky - honest] if resampled_gap is None else with_interval(resampled_gap)
    sides = {"with": Estimate("accuracy", leaky), "without": Estimate("accuracy", honest)}
    return {"flaw": flaw, "model": model, **sides, "points": Estimate("accuracy gain", *gap[:3])}


def _right(run: StoredRun, model: str) -> np.ndarray:
    table = run.predictions(model, "test")
    return (table["grade"] == table["predicted"]).to_numpy()


def _shown_model(run: StoredRun) -> str:
    dataset = paper_dataset(run)
    return next(iter(run.finished([headline_fusion(dataset)] if dataset else [])), run.preferred)


def _twins(run: StoredRun) -> Iterator[Row]:
    split, model = run.split(), _shown_model(run)
    test = split["split"] == "test"
    seen, right = np.isin(np.arange(test.sum()), run.patients.leaked_test), _right(run, model)
    if 0 < seen.sum() < len(seen):
        sums = resampled_sums(
            np.column_stack([right & seen, seen, right & ~seen, ~seen]), split["group"][test].to_numpy()
        )
        right_seen, count_seen, right_new, count_new = sums.T
        with np.errstate(invalid="ignore"):  # A resample may miss all of a handful of twins.
            on_new, on_seen = right_new / count_new, right_seen / count_seen
        on_all = (right_seen + right_new) / (count_seen + count_new)
        label, new = run.label(model), right[~seen].mean()
        flaw = f"{seen.sum():,} test images with a twin or patient in training, against the other {(~seen).sum():,}"
        yield _row(flaw, label, right[seen].mean(), new, on_seen - on_new)
        yield _row(
            "those images in the test set, against leaving them out",
            label,
            right.mean(),
            new,
            on_all - on_new,
        )


def _meta_learner(run: StoredRun) -> Iterator[Row]:
    if not run.finished(["meta_fusion"]):
        return
    members, rows = run.record.fusions["meta_fusion"], run.rows("test")
    answers, grades, groups = (
        run.probabilities(members, "test"),
        rows["grade"].to_numpy(),
        rows["group"].to_numpy(),
    )
    if run.monitor == "val":
        fitted = fit_meta(run.probabilities(members, "val"), run.rows("val")["grade"].to_numpy(), run.recipe)
        other, unseen = "on validation", fitted(answers)
    else:
        other, unseen = "out of fold", out_of_fold(fit_meta, answers, grades, groups, run.recipe, seed=0)
    leaky, honest = _right(run, "meta_fusion"), unseen.argmax(axis=1) == grades
    gained, count = resampled_sums(
        np.column_stack([leaky.astype(int) - honest, np.ones(len(rows))]), groups
    ).T
    flaw = f"the meta-learner fitted on the test set, against {other}"
    yield _row(flaw, run.label("meta_fusion"), leaky.mean(), honest.mean(), gained / count)


def _picked_epoch(run: StoredRun) -> Iterator[Row]:
    model = run.best_backbone
    if run.monitor == "test" and run.recipe.early_stop_patience and run.has_history(model):
        scores = run.history(model)["val_accuracy"]
        if len(later := scores[scores.argmax() + 1 :]):
            flaw = "the epoch picked on the test set, against the mean of the later ones (a high estimate)"
            yield _row(flaw, run.label(model), scores.max(), later.mean())


def _whole_protocol(run: StoredRun, runs: Sequence[StoredRun]) -> Iterator[Row]:
    def starts(one: StoredRun) -> tuple[bool, dict[str, bool]]:
        return one.is_reference, {name: one.has_random_weights(name) for name in one.backbones}

    model = _shown_model(run)
    for other in runs:
        is_alike = differ_in_protocol_alone(run.record, other.record) and starts(other) == starts(run)
        if is_alike and other.finished([model]):
            leaky, honest = (one.resampled(model)["accuracy"].to_numpy() for one in (run, other))
            flaw = f"the whole protocol, against {other.title}"
            yield _row(flaw, run.label(model), leaky[0], honest[0], leaky - honest)


def _rows(run: StoredRun, runs: Sequence[StoredRun]) -> Iterator[Row]:
    yield from _twins(run)
    if run.record.settings.protocol.is_leaky:
        yield from (*_picked_epoch(run), *_meta_learner(run), *_whole_protocol(run, runs))


def flaw_costs(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """Rows for each run under `published`, and for any other whose split leaks. They overlap, and do not add up."""
    rows = [{"run": run.title} | row for run in runs for row in _rows(run, runs)]
    return pd.DataFrame(rows, columns=["run", "flaw", "model", "with", "without", "points"]).set_index(
        ["run", "flaw"]
    )
