"""Predictions from elsewhere are a run's models too, and any two models can be compared."""

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit import KneekitError
from kneekit.course.syllabus import REPORT_LESSON, basis
from kneekit.runs.results import Answers
from tests.helpers import THREE, contents, store_predictions


@pytest.fixture
def run(make_run):
    run = make_run()
    for seed, name in enumerate(THREE[:2]):
        store_predictions(run, name, 1, seed)
    return run


def perfect(run):
    return np.eye(5)[run.rows("val", "test")["grade"]]


@pytest.mark.parametrize(
    "save",
    [
        lambda table, path: table.to_csv(path, index=False),
        lambda table, path: table.sample(frac=1, random_state=0).to_csv(
            path, encoding="utf-8-sig", lineterminator="\r\n"
        ),
        lambda table, path: table.drop(columns=["split", "grade", "predicted"]).to_csv(
            path, float_format="%.4f"
        ),
    ],
)
def test_a_file_that_anyone_wrote_is_scored(run, save):
    save(run.predictions(THREE[0]), run.file("predictions", "theirs"))
    assert run.finished() == [*THREE[:2], "theirs"]
    pd.testing.assert_frame_equal(run.predictions("theirs"), run.predictions(THREE[0]), atol=1e-4)


def test_it_is_reported_as_text_and_never_chosen_to_grade(run):
    before = basis(run, REPORT_LESSON), basis(run, "14_errors_and_explanations")
    run.add("oracle", perfect(run))
    run.file("predictions", "oracle").rename(run.file("predictions", "=1+<b>"))
    run.file("predictions", "half").write_text("image,p0\n")
    run.fuse("score_fusion", members=[THREE[0], "=1+<b>"])
    page = kneekit.write_report(run).read_text(encoding="utf-8")
    assert ("<h4>=1+&lt;b&gt;</h4>" in page, "=1+<b>" in page) == (True, False)
    assert "half.csv is left out:</b> it has no column" in page
    assert pd.read_csv(run.path / "metrics.csv", index_col="model")["accuracy"]["'=1+<b>"] == 1
    assert run.preferred in THREE
    assert basis(run, REPORT_LESSON) != before[0]
    assert basis(run, "14_errors_and_explanations") == before[1]


def test_replacing_a_member_sets_its_fusion_and_the_old_file_aside(run):
    run.add("theirs", perfect(run))
    run.fuse(members=[THREE[0], "theirs"])
    before = contents(run.path)
    run.add("theirs", perfect(run))
    assert contents(run.path) == before
    run.add("theirs", run.predictions(THREE[1]))
    assert run.finished() == [*THREE[:2], "theirs"]
    assert before[run.file("predictions", "theirs")] in contents(run.path / "set-aside").values()


def test_a_table_is_matched_by_its_index_and_its_columns_names(run):
    table = pd.DataFrame(
        perfect(run), run.rows("val", "test")["image"].to_numpy(), [f"p{at}" for at in range(5)]
    )
    run.add("shuffled", table.sample(frac=1, random_state=0).iloc[:, ::-1])
    assert run.scores("shuffled")["accuracy"].item() == 1


def test_a_fusion_of_a_file_that_was_written_again_gives_no_score(run):
    run.add("theirs", perfect(run))
    run.fuse(members=[THREE[0], "theirs"])
    run.predictions(THREE[1]).to_csv(run.file("predictions", "theirs"))
    with pytest.raises(KneekitError, match="its member theirs has changed"):
        kneekit.load_run(run.path).scores()
    run.fuse("score_fusion")
    assert run.finished() == [*THREE[:2], "score_fusion", "theirs"]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda run: run.add("mine", perfect(run)[1:]), "a row for each of"),
        (lambda run: run.add("mine", 2 * perfect(run)), "do not add up to 1"),
        (lambda run: run.add("mine", run.predictions(THREE[0]).assign(grade=0)), "'grade' is not that of"),
        (lambda run: run.add(THREE[0], perfect(run)), "is taken"),
        (lambda run: run.add("mine", pd.DataFrame(perfect(run))[::-1]), "in that order"),
        (lambda run: run.fuse("score_fusion", THREE[:2]), "members="),
        (lambda run: run.fuse("score"), "Unknown fusion 'score'"),
        (lambda run: run.fuse(members=THREE[:1]), "two or more"),
        (lambda run: run.fuse(members=[THREE[0], "mien"]), "Unknown model 'mien'"),
        (lambda run: run.scores("efficientnet_b1"), "Did you mean 'efficientnet_b0'"),
        (lambda run: run.compare(THREE[0], THREE[2]), "Train it first"),
        (lambda run: run.compare(*THREE[:2], split="validation"), "Unknown split"),
        (lambda run: run.compare(THREE[0], run.scores()), "what `run_trial` returns"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(run, call, advice):
    before = contents(run.path)
    with pytest.raises(KneekitError, match=advice):
        call(run)
    assert contents(run.path) == before


def test_a_comparison_is_paired_and_by_patient(run):
    table, rows = run.compare(*THREE[:2], split="test"), run.rows("test")
    right = [(run.predictions(name, "test")["predicted"] == rows["grade"]).astype(int) for name in THREE[:2]]
    by_group = (right[0] - right[1]).groupby(rows["group"]).agg(["sum", "size"]).to_numpy()
    sums = by_group[np.random.default_rng(5).integers(len(by_group), size=(20_000, len(by_group)))].sum(
        axis=1
    )
    expected = [
        *map(np.mean, right),
        np.mean(right[0] - right[1]),
        *np.quantile(sums[:, 0] / sums[:, 1], [0.025, 0.975]),
    ]
    assert table["accuracy"].tolist() == pytest.approx(expected, abs=0.02)
    assert f"test set; {len(rows)} images in {len(by_group)} groups" in str(table).splitlines()[0]
    assert not run.compare(THREE[0], THREE[0])[2:].to_numpy().any()


def test_the_interval_counts_the_spread_over_seeds(run):
    run.add("oracle", perfect(run))
    lucky, unlucky = (run.answers(name).tables[0] for name in ("oracle", THREE[0]))
    steady, varied = (
        run.compare(Answers("trial", "", some), "oracle")["accuracy"]
        for some in ([lucky] * 2, [lucky, unlucky])
    )
    assert steady["95% low"] == 0
    assert varied["95% low"] < 2 * varied["difference"] < varied["95% high"] == 0


def test_two_runs_are_compared_on_the_images_that_both_hold_out(run, make_run):
    store_predictions(other := make_run("other", seed=1), THREE[0], 9, seed=0)
    shared = set(run.rows("test")["image"]) & set(other.rows("test")["image"])
    table = run.compare(other.answers(THREE[0]), THREE[0], split="test")
    assert f"; {len(shared)} images" in table.columns.name
    assert (table.index[0], table["accuracy"].iloc[0]) == ("EfficientNetB0 of other", 1)
    with pytest.raises(KneekitError, match="share no image"):
        run.compare(THREE[0], kneekit.load_run("oai-paper-clean").answers(THREE[0]))
