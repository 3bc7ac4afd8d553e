"""The real thing: the default run under papermill, then the committed outputs under nbval."""

import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest

from kneekit import weights
from kneekit.backbones import BACKBONES
from kneekit.datasets import open_dataset
from kneekit.execution import execute
from kneekit.files import NOTEBOOKS
from kneekit.runs import LESSON_OF, RunFolder
from tests.helpers import THREE, contents, tagged

pytestmark = pytest.mark.course
LESSONS = sorted(path.name for path in NOTEBOOKS.glob("*.ipynb"))


def call(folder, *arguments, succeeds=True):
    result = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True)
    assert (result.returncode == 0) == succeeds, (result.stdout + result.stderr)[-8000:]
    return result


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    shutil.copytree(NOTEBOOKS, folder / "notebooks")
    weights.fetch(THREE)  # A download would print its progress.
    assert call(folder, "kneekit", "run").stderr == ""
    return folder


@pytest.fixture(scope="module")
def run(home):
    return RunFolder(home / "runs" / "phantom-quick-clean-seed0")


def test_the_default_run_makes_every_model_and_the_pretrained_ones_learn(run):
    metrics = pd.read_csv(run.path / "metrics.csv", index_col="model")
    assert list(metrics.index) == list(LESSON_OF)
    assert (metrics.drop(["xception", "resnetrs101"])["qwk"] > 0.75).all()
    assert (metrics["caveats"] == "synthetic data").all()
    assert [name for name in BACKBONES if "random" in metrics["label"][name]] == ["xception", "resnetrs101"]
    assert "Synthetic data" in (run.path / "report.html").read_text(encoding="utf-8")


def test_no_lesson_prints_warnings_or_log_noise(run):
    for lesson in LESSONS:
        cells = nbformat.read(run.path / "notebooks" / lesson, as_version=4).cells
        assert [
            out.text for cell in cells for out in cell.get("outputs", []) if out.get("name") == "stderr"
        ] == []


def verdicts(path):
    return [
        cell.outputs[0].text.splitlines()[0] for cell in tagged(nbformat.read(path, as_version=4), "check")
    ]


def test_every_solution_passes_its_check(run):
    assert [line for lesson in LESSONS for line in verdicts(run.path / "notebooks" / lesson)] == [
        "Correct."
    ] * 30


def test_the_student_copy_runs_with_nothing_solved_and_changes_no_result(home, run):
    call(home, "kneekit", "init", "student", "--student")
    before = contents(run.path)
    for lesson in LESSONS:
        execute(
            home / "student" / "notebooks" / lesson, home / "done" / lesson, {"out": str(run.path)}, print
        )
    lines = [line for lesson in LESSONS for line in verdicts(home / "done" / lesson)]
    assert [line.split(":")[0] for line in lines] == ["Not solved yet"] * 30
    assert [path.name for path, data in contents(run.path).items() if data != before.get(path)] == []


@pytest.mark.parametrize("lesson", [name for name in LESSONS if name[:2] in ("10", "11", "12", "15", "16")])
def test_real_results_show_with_no_training(tmp_path, lesson):
    execute(NOTEBOOKS / lesson, tmp_path / lesson, {"out": str(tmp_path / "run")}, print)
    assert "reference oai-paper-clean" in (tmp_path / lesson).read_text(encoding="utf-8")
    assert not (tmp_path / "run").exists()


def test_a_finished_run_repeats_nothing(home):
    assert call(home, "kneekit", "run").stdout.count("done before") == len(LESSONS)


def test_committed_outputs_match_under_nbval(home):
    result = call(
        home, "pytest", "--nbval", "--nbval-current-env", "-q", "-p", "no:cacheprovider", "notebooks"
    )
    assert " passed" in result.stdout


def test_a_new_process_grades_as_the_run_did(home, run):
    fusion = run.record["preferred"]
    stored = run.predictions(fusion, "test").head(12)
    files = open_dataset("phantom").paths(stored["image"])
    call(home, "kneekit", "grade", run.path, *files, "--csv", "grades.csv", "--html", "grades.html")
    table = pd.read_csv(home / "grades.csv").dropna()
    assert len(table) >= 10
    assert table["grade"].tolist() == stored["predicted"][table.index].tolist()
    assert table["note"].str.contains("no grader of real knees").all()


def test_bare_papermill_refuses_a_misspelt_parameter(home):
    result = call(
        home,
        "papermill",
        "notebooks/01_dataset_eda.ipynb",
        "out.ipynb",
        "-p",
        "datset",
        "oai",
        succeeds=False,
    )
    assert "Did you mean 'dataset'" in result.stderr


def test_one_backbone_under_the_published_protocol_with_the_paper_recipe(tmp_path, phantoms):
    flags = [
        "--dataset",
        str(phantoms),
        "--recipe",
        "paper",
        "--protocol",
        "published",
        "--epochs",
        "1",
        "--out",
        "run",
    ]
    flags += ["--backbones", "efficientnetv2_b0", "--override", "height=64,width=64"]
    printed = call(tmp_path, "kneekit", "run", *flags).stdout
    assert "score fusion is skipped" in printed
    assert "test set, leaky published protocol" in printed
    assert RunFolder(tmp_path / "run").finished() == ["efficientnetv2_b0"]
