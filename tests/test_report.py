import shutil
import subprocess
import sys

import numpy as np
import pytest

from kneekit.cli import main
from kneekit.config.files import write_table
from kneekit.report import claims, flaws, paper
from kneekit.runs.folder import REFERENCES
from kneekit.runs.results import StoredRun, load_runs, reference_runs
from tests.helpers import THREE, contents, edit_record, store_predictions


@pytest.fixture
def copy_of(tmp_path):
    return lambda name, to="mine": StoredRun(shutil.copytree(REFERENCES / name, tmp_path / to))


def set_answers(run, model, right):
    """Make `model` right on these test rows, and one grade off on the others."""
    table = run.predictions(model)
    test = table["split"] == "test"
    table.loc[test, "predicted"] = (table["grade"][test] + ~right) % 5
    write_table(run.file("predictions", model), table)


def verdict(run, claim):
    return claims.verdicts([run]).droplevel("run").loc[claim, "verdict"]


def test_intervals_surround_scikit_learns_scores():
    (run,) = reference_runs("oai-paper-clean")
    table, expected = run.intervals(), run.measures(run.finished(), "test")
    for measure in "accuracy", "qwk", "mae":
        value, low, high = np.array(table[measure].tolist()).T
        np.testing.assert_allclose(value, expected[measure])
        assert ((low < value) & (value < high)).all()
    # Two knees a patient: wider than for independent knees, and narrower than for two copies of one.
    accuracy, low, high = table.loc["score_fusion", "accuracy"]
    independent = 2 * 1.96 * np.sqrt(accuracy * (1 - accuracy) / 1656)
    assert independent < high - low < independent * np.sqrt(2)


def test_the_bootstrap_draws_whole_groups_and_pairs_the_models(make_run):
    run = make_run()
    for name in THREE[:2]:
        store_predictions(run, name, 1, seed=0)
    assert run.resampled(THREE[0])["accuracy"].std() > 0.03
    assert set(run.intervals()["accuracy gain"]) == {(0, 0, 0)}
    write_table(run.path / "split.csv", run.split().assign(group=0))
    assert run.resampled(THREE[0])["accuracy"].nunique() == 1


@pytest.mark.parametrize(
    ("rule", "claimed", "ours", "expected"),
    [
        (claims.judge_accuracy, 0.9, (0.87, 0.86, 0.88), "replicated"),
        (claims.judge_accuracy, 0.9, (0.99, 0.98, 1.0), "replicated"),
        (claims.judge_accuracy, 0.9, (0.86, 0.81, 0.91), "cannot tell"),
        (claims.judge_accuracy, 0.9, (0.86, 0.83, 0.89), "not replicated"),
        (claims.judge_lead, 0.02, (0.01, 0.001, 0.019), "replicated"),
        (claims.judge_lead, 0.02, (0.01, 0.0, 0.03), "cannot tell"),
        (claims.judge_lead, 0.02, (0.0, -0.01, 0.01), "not replicated"),
    ],
)
def test_the_rules(rule, claimed, ours, expected):
    assert rule(claimed, ours) == expected


@pytest.mark.parametrize(("right", "expected"), [(330, "replicated"), (200, "not replicated")])
def test_verdicts_follow_the_predictions(copy_of, right, expected):
    run = copy_of("digital-paper-published")
    set_answers(run, "score_fusion", np.arange(330) < right)
    assert verdict(run, "Score fusion reaches its accuracy") == expected
    assert verdict(run, "Score fusion beats the best backbone") == expected


def test_another_trio_or_random_weights_cannot_confirm_a_claim(copy_of):
    oai = copy_of("oai-paper-published", "oai")
    set_answers(oai, "meta_fusion", np.ones(1656, bool))
    assert verdict(oai, "Meta fusion reaches its accuracy").startswith(
        "cannot tell: the run has no pretrained Res"
    )
    digital = copy_of("digital-paper-published")
    with digital.editing() as record:
        record.backbones["regnety032"].weights = "random"
    assert (
        verdict(digital, "Meta fusion reaches its accuracy")
        == "cannot tell: the run has no pretrained RegNetY032"
    )


@pytest.mark.parametrize(
    "change",
    [
        {"settings__overridden": {"epochs": 2}},
        {"settings__recipe": "quick"},
        {"data__images": 300},
        {"fusions": {"score_fusion": ["efficientnet_b0", "mine"]}},
    ],
)
def test_only_the_papers_recipe_on_the_papers_data_is_judged(copy_of, change):
    edit_record(run := copy_of("digital-paper-published"), **change)
    assert claims.verdicts([run]).empty


def test_the_cost_of_twins_is_that_of_a_model_that_only_remembers(copy_of):
    run = copy_of("digital-paper-published")
    seen = run.rows("test").index.isin(run.patients.leaked_test)
    set_answers(run, "score_fusion", seen)
    among_twins, overall = (row for _, row in flaws.flaw_costs([run]).head(2).iterrows())
    assert among_twins[["with", "without", "points"]].map(str).tolist() == [
        "100.0",
        "0.0",
        "+100.0 (+100.0 to +100.0)",
    ]
    assert str(overall["points"]).startswith(f"+{100 * seen.mean():.1f} ")


def test_protocols_are_compared_only_between_runs_that_are_otherwise_alike(copy_of):
    leaky, clean, other = (
        copy_of(name, name) for name in ("oai-paper-published", "oai-paper-clean", "oai-quick-clean")
    )
    costs = flaws.flaw_costs([leaky, clean, other]).droplevel("run")
    assert costs.index.str.contains("whole protocol").tolist() == [False, True]
    honest = clean.measures(["meta_fusion"], "test")["accuracy"].item()
    assert [one.value for one in costs["without"]] == pytest.approx([honest] * 2, abs=0.002)


def test_a_backbone_that_was_not_run_keeps_its_row_and_gets_a_command():
    (run,) = reference_runs("oai-paper-published")
    row = paper.beside_the_paper(run).loc["Xception (not run)", "accuracy"]
    assert np.isnan(row["ours"])
    assert row["paper"] == 0.6727
    assert "--dataset oai --recipe paper --protocol published" in paper.command_for_missing(run)


def test_the_command_needs_no_backend_and_shows_every_reference_run(tmp_path):
    code = "import sys; from kneekit.cli import main; main(['report']);"
    code += "print({'keras', 'tensorflow'} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stderr, result.stdout.splitlines()[-1]) == ("", "set()")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<h4>") == sum(len(run.finished()) for run in reference_runs())
    assert page.count(" src=") == page.count(' src="data:')
    assert str(REFERENCES) not in page


def test_runs_of_one_name_stay_apart_and_unchanged(copy_of, tmp_path):
    first, second = (copy_of("digital-quick-clean", f"{folder}/run") for folder in "ab")
    before = contents(tmp_path)
    runs = load_runs([str(first.path), str(second.path), f"{first.path}/.", "oai-paper-clean"])
    assert [run.title.split(" (")[0] for run in runs] == ["run", "run #2", "reference oai-paper-clean"]
    assert main(["report", str(first.path), "--out", str(tmp_path / "new" / "page.html")]) == 0
    assert contents(tmp_path).items() - before.items() == contents(tmp_path / "new").items()


def test_bad_input_gets_a_message_and_loses_nothing(copy_of, tmp_path, capsys):
    run = copy_of("digital-quick-clean")
    (tmp_path / "thesis.html").write_text("mine")
    assert main(["report", str(run.path), "--out", str(tmp_path / "thesis.html")]) == 1
    assert (tmp_path / "thesis.html").read_text() == "mine"
    assert main(["report", str(tmp_path)]) == 1
    write_table(run.file("predictions", "score_fusion"), run.predictions("score_fusion").iloc[1:])
    assert main(["report", str(run.path)]) == 1
    run.file("predictions", "score_fusion").write_text("")
    assert main(["report", str(run.path)]) == 1
    messages = capsys.readouterr().err.splitlines()
    causes = ["did not write it", "is not a run folder", "is damaged", "is damaged"]
    assert all(cause in message for cause, message in zip(causes, messages, strict=True))
