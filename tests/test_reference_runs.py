import re

import numpy as np
import pandas as pd
import pytest

from kneekit.evaluation import results
from kneekit.evaluation.comparison import reference_runs
from kneekit.evaluation.intervals import in_words, intervals
from kneekit.files import DATA, read_toml
from kneekit.grades import PROBABILITY_COLUMNS
from kneekit.recipe import load_recipe
from kneekit.runs import model_title
from kneekit.steps.fusions import OF_PREDICTIONS, best_backbones, combine
from tests.helpers import ROOT

each_run = pytest.mark.parametrize("run", reference_runs(), ids=lambda run: run.name)


@each_run
def test_committed_metrics_follow_from_committed_predictions(run):
    recomputed = results.scores(run, "test", run.finished())
    recomputed["train_seconds"] = [results.epoch_seconds(run, model) for model in run.finished()]
    committed = pd.read_csv(run.path / "metrics.csv", index_col="model")
    assert list(committed.index) == run.finished()
    np.testing.assert_allclose(committed[recomputed.columns], recomputed, rtol=1e-5, atol=1e-5)
    assert run.record["preferred"] == results.chosen_model(run)


@each_run
def test_committed_fusions_follow_from_committed_backbones(run):
    members = best_backbones(run)
    assert set(map(tuple, run.record["fusions"].values())) == {tuple(members)}
    for name in OF_PREDICTIONS:
        probabilities, _ = combine(run, name, members, run.probabilities(members, "test"))
        np.testing.assert_allclose(
            probabilities, run.predictions(name, "test")[PROBABILITY_COLUMNS], atol=0.01
        )


@each_run
def test_a_reference_run_is_what_its_name_says(run):
    dataset, recipe, protocol = run.name.split("-")
    settings = run.record["settings"]
    assert (settings["dataset"], settings["protocol"], settings["seed"]) == (dataset, protocol, 0)
    assert run.recipe == load_recipe(recipe, dataset)
    assert not any(map(run.has_random_weights, run.finished()))
    assert (run.split().groupby("group")["split"].nunique().max() == 1) == (protocol == "clean")


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_the_manuals_result_rows_follow_from_the_predictions(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)` \| `(\w+)` \| `(\w+)`[^|]*\| (\w+ fusion) \|(.*)$", text, re.MULTILINE)
    assert len(rows) >= 6
    for *name, title, rest in rows:
        (run,) = reference_runs("-".join(name))
        (model,) = [model for model in run.finished() if model_title(model).lower() == title]
        scores = intervals(run).loc[model]
        assert in_words(scores["accuracy"]) in rest
        assert f" {scores['qwk'][0]:.3f} " in rest


@pytest.mark.parametrize("name", ["ablation", "tuning", "open_choices"])
def test_each_trial_row_is_of_its_plan(name):
    plan, table = read_toml(ROOT / "benchmarks" / f"{name}.toml"), pd.read_csv(DATA / f"{name}.csv")
    assert table["override"].fillna("").tolist() == [plan["changes"][change] for change in table["change"]]
    assert (table["scored_on"][table["protocol"] == "clean"] == "val").all()
