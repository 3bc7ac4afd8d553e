import pandas as pd
import pytest

from kneekit.evaluation.report import render_report
from kneekit.evaluation.results import scores
from kneekit.files import DATA
from kneekit.runs import RunFolder

pytestmark = pytest.mark.parametrize(
    "path", sorted((DATA / "reference").iterdir()), ids=lambda path: path.name
)


def test_committed_metrics_follow_from_committed_predictions(path):
    run = RunFolder(path)
    recomputed = scores(run, "test", run.finished())
    committed = pd.read_csv(path / "metrics.csv", index_col="model")
    assert list(committed.index) == run.finished()
    assert committed[recomputed.columns].to_numpy() == pytest.approx(recomputed.to_numpy(), abs=1e-5)


def test_a_stored_run_still_opens_whole(path):
    run = RunFolder(path)
    assert run.recipe.model_dump().items() >= run.record["settings"]["fields"].items()
    assert (run.split().groupby("group")["split"].nunique() == 1).all()
    assert render_report(run).count("<h3>") == len(run.finished())
