"""Folds and split seeds, and how their runs are pooled."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

import kneekit
from kneekit import KneekitError
from kneekit.cli import main
from kneekit.config.files import DATA, NOTEBOOKS
from kneekit.config.settings import Settings
from kneekit.course.execution import execute
from kneekit.sweep.grid import read_grid
from kneekit.sweep.summary import write_summary
from tests.helpers import THREE, store_predictions


def cohort(patients, seed=0):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(patients), rng.integers(1, 4, patients))
    grade = np.where(rng.random(len(group)) < 0.8, group % 5, rng.integers(5, size=len(group)))
    return pd.DataFrame({"image": np.arange(len(group)), "grade": grade, "group": group, "given_split": None})


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(2, 10), st.integers(0, 2**31 - 1), st.booleans())
def test_the_test_sets_hold_every_image_once_with_groups_whole_and_grades_even(total, seed, has_split):
    files = cohort(200, seed)
    files["given_split"] = np.where(files["group"] < 150, "train", "test") if has_split else None
    splits = [kneekit.make_split(files, "clean", seed, f"{k}/{total}") for k in range(1, total + 1)]
    assert sorted(pd.concat(splits).query("split == 'test'")["image"]) == list(files["image"])
    for split in splits:
        assert split.groupby("group")["split"].nunique().max() == 1
        counts = pd.crosstab(split["grade"], split["split"])
        assert (abs(counts["test"] - counts.sum(axis=1) / total) <= 3).all()
        assert (abs(counts["val"] - (counts["train"] + counts["val"]) / 8) <= 3).all()


def test_too_few_patients_stop_the_first_fold_and_not_only_the_last():
    files = cohort(200)
    files = files[
        (files["grade"] < 4) | files["group"].isin(files["group"][files["grade"] == 4].unique()[:8])
    ]
    for k in range(1, 11):
        with pytest.raises(KneekitError, match=r"too few patients for 10 folds.*4 severe has 8 patients"):
            kneekit.make_split(files.reset_index(drop=True), "clean", 0, f"{k}/10")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        *((["--fold", fold], "There is no fold") for fold in ("0/5", "6/5", "1/1", "1/500")),
        *((["--fold", fold], "such as --fold 2/5") for fold in ("2", "0.4", "a/b")),
        (["--fold", "1/5", "--protocol", "published"], "keep patients and twins together"),
        (["--split-seed", "-1"], "split_seed"),
    ],
)
def test_a_bad_fold_is_refused_before_anything_is_written(flags, cause, tmp_path, capsys):
    assert main(["run", *flags, "--out", str(tmp_path / "run")]) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_the_folder_is_named_after_the_fold_and_a_split_seed_of_its_own():
    def name(**values):
        return Settings.parse(values).run_name.removeprefix("demo-quick-clean-")

    assert name(seed=3) == name(seed=3, split_seed=3) == "seed3"
    assert name(fold=" 2 of 5") == name(fold=[2, 5]) == "seed0-fold2of5"
    assert name(seed=3, split_seed=0, epochs=2, fold="2/5") == "seed3-split0-epochs2-fold2of5"
    grid = read_grid(DATA / "sweeps" / "five-folds.toml", DATA)
    assert [one.folder.name[-9:] for one in grid] == [f"-fold{k}of5" for k in range(1, 6)]


def test_seeds_share_the_split_of_a_split_seed_and_a_folder_keeps_its_fold(make_run):
    splits = [
        make_run(str(at), split=False, **seeds).with_split().split()
        for at, seeds in enumerate([{"seed": 1}, {"seed": 2, "split_seed": 1}, {"seed": 2}])
    ]
    assert [splits[0].equals(other) for other in splits[1:]] == [True, False]
    with pytest.raises(KneekitError, match="fold was not set and is now 1/3"):
        make_run("0", seed=1, fold="1/3")
    with pytest.raises(KneekitError, match="split_seed was 1 and is now 2"):
        make_run("1", seed=2)


@pytest.mark.course
def test_the_lesson_that_splits_takes_a_fold_under_papermill(make_run, phantoms, tmp_path):
    parameters = {"dataset": str(phantoms), "fold": "2/3", "split_seed": 7, "out": str(tmp_path / "lesson")}
    execute(NOTEBOOKS / "02_splits_and_leakage.ipynb", tmp_path / "out.ipynb", parameters, print)
    assert kneekit.load_run(tmp_path / "lesson").split().equals(make_run(fold="2/3", seed=7).split())


@pytest.fixture
def answered(make_run):
    def make(k, seed=0, skill=1.5, **more):
        run = make_run(f"{k}-{seed}-{skill}", fold=f"{k}/3", seed=seed, split_seed=0, **more)
        store_predictions(run, THREE[0], skill, seed=[k, seed])
        return run

    return make


def test_folds_are_pooled_image_by_image_and_seeds_by_their_mean(answered, tmp_path):
    runs = {seed: [answered(k, seed) for k in (1, 2, 3)] for seed in (0, 1)}
    (experiment,) = kneekit.pool([*runs[1], *runs[0][::-1]])
    assert experiment.extent == "3 folds, 2 seeds"
    for split in "val", "test":
        tables = [pd.concat([run.predictions(THREE[0], split) for run in some]) for some in runs.values()]
        kappas = [cohen_kappa_score(one["grade"], one["predicted"], weights="quadratic") for one in tables]
        row = experiment.scores(split).iloc[0]
        assert (row["qwk"].value, row["qwk sd"].value) == pytest.approx(
            [np.mean(kappas), np.std(kappas, ddof=1)]
        )
        assert row["qwk"].low < row["qwk"].value < row["qwk"].high

    paths = [str(run.path) for some in runs.values() for run in some]
    assert (
        main(["report", *paths, "--out", str(tmp_path / "page.html"), "--csv", str(tmp_path / "all.csv")])
        == 0
    )
    figures = pd.read_csv(tmp_path / "all.csv").set_index(["table", "measure"]).sort_index()
    assert figures.loc["test scores", "qwk"][["value", "low", "high"]].tolist() == pytest.approx(
        [row["qwk"].value, row["qwk"].low, row["qwk"].high], abs=1e-5
    )
    assert {"validation scores", "yes or no", "calibration", "confusion", "runs"} <= set(
        figures.index.levels[0]
    )
    write_summary(experiment.runs, tmp_path)
    (summary,) = pd.read_csv(tmp_path / "summary.csv").itertuples()
    assert (summary.seeds, summary.qwk_mean, summary.qwk_low) == pytest.approx(
        (2, np.mean(kappas), row["qwk"].low), abs=1e-5
    )
    assert summary.val_qwk_std > 0


def test_pooling_narrows_the_interval_but_a_seed_on_the_same_knees_does_not(answered):
    def width(runs):
        found = kneekit.pool(runs)[0].scores().iloc[0]["accuracy"]
        return found.high - found.low

    folds, again = ([answered(k, seed) for k in (1, 2, 3)] for seed in (0, 1))
    for ours, theirs in zip(folds, again, strict=True):
        shutil.copyfile(ours.file("predictions", THREE[0]), theirs.file("predictions", THREE[0]))
    assert width(folds) < 0.75 * width(folds[:1])
    assert width(folds + again) == pytest.approx(width(folds))


def test_what_differs_is_not_pooled_and_only_the_same_images_are_compared(answered, tmp_path, capsys):
    folds = [answered(k) for k in (1, 2, 3)]
    better = [answered(k, skill=3, epochs=5) for k in (1, 2, 3)]
    unfinished = [answered(k, seed=1) for k in (1, 3)]
    copy = shutil.copytree(folds[0].path, tmp_path / "copy")
    paths = [*(str(run.path) for run in folds + better + unfinished), str(copy)]
    experiments = kneekit.pool(paths)
    assert [len(one.runs) for one in experiments] == [3, 3, 2, 1]
    assert experiments[2].extent == "only folds 1, 3 of 3, 1 seed"
    assert experiments[1].differences(experiments[0]) == ["recipe's epochs"]
    assert experiments[1].gain_over(experiments[0])["accuracy gain"].low > 0
    assert experiments[2].gain_over(experiments[0]) is None
    assert main(["report", *paths, "--out", str(tmp_path / "page.html")]) == 0
    assert capsys.readouterr().out.count("not compared: other test images") == 2
