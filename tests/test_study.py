"""Yes or no, calibration, subgroups and readers, against scikit-learn and by hand."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import kneekit
from kneekit import KneekitError
from kneekit.cli import main
from kneekit.config.grades import PROBABILITY_COLUMNS
from kneekit.report.study import main_scores
from kneekit.stats.yes_or_no import resampled_calibration, resampled_detection
from tests.helpers import THREE, contents, store_predictions


@pytest.mark.parametrize("decimals", [1, 9])
def test_yes_or_no_and_calibration_are_scikit_learns(decimals):
    (run,) = kneekit.reference_runs("oai-tuned-clean")
    table, groups = run.predictions(THREE[0], "test"), run.rows("test")["group"].to_numpy()
    table[PROBABILITY_COLUMNS] = table[PROBABILITY_COLUMNS].round(decimals)  # With ties, and without.
    truth, chance = table["grade"] >= 2, table[["p2", "p3", "p4"]].to_numpy().sum(axis=1).clip(0, 1)
    ours = pd.concat([resampled_detection(table, groups), resampled_calibration(table, groups)], axis=1)
    specificity, sensitivity = metrics.recall_score(truth, table["predicted"] >= 2, average=None)
    expected = [
        sensitivity,
        specificity,
        metrics.roc_auc_score(truth, chance),
        metrics.brier_score_loss(truth, chance),
    ]
    assert ours.loc[0, ["sensitivity", "specificity", "oa_auc", "brier"]].tolist() == pytest.approx(expected)
    fitted = LogisticRegression(C=1e9).fit(logit(chance.clip(0.001, 0.999))[:, None], truth)
    assert ours["slope"][0] == pytest.approx(fitted.coef_.item(), rel=0.02)
    assert (ours.std() > 0).all()
    assert ours.notna().all(axis=None)


@pytest.mark.filterwarnings("error")
def test_what_cannot_be_estimated_is_left_open():
    table = pd.DataFrame(np.eye(5)[[0] * 20], columns=PROBABILITY_COLUMNS).assign(
        grade=0, predicted=0, group=range(20)
    )
    scores = {name: str(one) for name, one in main_scores([table]).items()}
    assert [scores[name] for name in ("accuracy", "qwk", "sensitivity", "oa_auc")] == ["100.0", "–", "–", "–"]
    assert np.isnan(resampled_calibration(table, table["group"])["slope"][0])


@pytest.fixture
def study(make_run, own_phantoms):
    """A run whose table has further columns, as people fill them in."""
    table = kneekit.open_dataset(own_phantoms).table[["image", "grade"]]
    rng, person = (
        np.random.default_rng(0),
        pd.factorize(kneekit.open_dataset(own_phantoms).table["patient"])[0],
    )
    table = table.assign(**{
        "MRN": [f"SECRET{number}" for number in person],
        "Sex": rng.choice(["F", "F", "f ", "M", "", "<b>=1"], len(table)),
        "Age, years": rng.integers(45, 90, len(table)),
        "Accession": 70_000_000 + np.arange(len(table)),
        "Reader 2": np.where(rng.random(len(table)) < 0.2, "", (table["grade"] + (rng.random(len(table)) < 0.3)) % 5),
    })  # fmt: skip
    table.to_csv(own_phantoms / "labels.csv", index=False)
    run = make_run(dataset=own_phantoms, columns="grade=grade,patient=MRN", split=False).with_split()
    store_predictions(run, THREE[0], 2, seed=0)
    return run, run.predictions(THREE[0], "test").merge(table.drop(columns="grade"))


def test_subgroups_and_readers_are_scored_and_no_patient_is_named(study, tmp_path):
    (run, table), out = study, tmp_path / "out"
    flags = [
        "--by",
        "sex",
        "--by",
        "Age, years",
        "--reader",
        "reader 2",
        "--csv",
        out / "all.csv",
        "--figures",
        out,
    ]
    assert main(["report", str(run.path), "--out", str(out / "page.html"), *map(str, flags)]) == 0
    figures = pd.read_csv(out / "all.csv").set_index(["table", "measure", "row"])["value"].sort_index()
    right = table["grade"] == table["predicted"]
    assert figures["by Sex", "accuracy", "F"] == pytest.approx(
        right[table["Sex"].isin(["F", "f "])].mean(), abs=1e-5
    )
    assert set(figures["by Sex", "images"].index) == {"F", "M", "not given", "<b>=1"}
    assert (len(ages := figures["by Age, years", "images"]), ages.sum()) == (3, len(table))

    both = table[table["Reader 2"] != ""].astype({"Reader 2": int})
    kappas = [
        metrics.cohen_kappa_score(both[one], both["Reader 2"], weights="quadratic")
        for one in ("predicted", "grade")
    ]
    agreement = figures["agreement with Reader 2"]
    assert agreement["qwk"][
        ["the model and Reader 2", "the first reader and Reader 2"]
    ].tolist() == pytest.approx(kappas, abs=1e-5)
    assert agreement["qwk gain"].item() == pytest.approx(kappas[0] - kappas[1], abs=1e-5)

    assert "<b>=1" not in (out / "page.html").read_text(encoding="utf-8")
    assert {path.suffix for path in out.iterdir()} == {".html", ".csv", ".svg", ".pdf"}
    assert all(b"<image" not in path.read_bytes() for path in out.glob("*.svg"))
    assert not any(b"secret" in data.lower() for data in (contents(out) | contents(run.path)).values())
    before = contents(out)
    assert main(["report", str(run.path), "--out", str(out / "page.html"), *map(str, flags)]) == 0
    assert contents(out) == before


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"by": "sexx"}, "Did you mean 'Sex'"),
        ({"by": "MRN"}, "names patients"),
        ({"by": "image"}, "names patients or images"),
        ({"by": "Accession"}, "too many to score apart"),
        ({"reader": "Sex"}, "neither empty nor a grade"),
        ({"reader": "grade"}, "holds the grades that are scored"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(study, tmp_path, asked, cause):
    with pytest.raises(KneekitError, match=cause):
        kneekit.write_report(study[0].path, tmp_path / "page.html", **asked)
    assert not (tmp_path / "page.html").exists()


def test_a_moved_table_is_asked_for_and_no_other_file_is_replaced(study, own_phantoms, tmp_path):
    run, page = study[0].path, tmp_path / "page.html"
    moved = shutil.move(own_phantoms, tmp_path / "moved")
    with pytest.raises(KneekitError, match="--trained-on"):
        kneekit.write_report(run, page, by="Sex")
    assert "By Sex" in kneekit.write_report(run, page, by="Sex", trained_on=moved).read_text(encoding="utf-8")
    (tmp_path / "01-confusion.svg").write_text("mine")
    before = contents(tmp_path)
    for asked in {"csv": moved / "labels.csv"}, {"figures": tmp_path}:
        with pytest.raises(KneekitError, match="did not write it"):
            kneekit.write_report(run, page, trained_on=moved, by="Sex", **asked)
    assert contents(tmp_path) == before
