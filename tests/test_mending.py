"""Restarts lose nothing, and a damaged file never yields a number."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kneekit.cli import main
from kneekit.config.errors import DamagedError, KneekitError
from kneekit.config.settings import runs_folder
from kneekit.course.runner import prepare_folder
from kneekit.grading import Grader
from kneekit.report.pages import write_report
from kneekit.runs import training
from kneekit.runs.results import StoredRun
from tests.helpers import THREE, edit_record, store_predictions

pytestmark = pytest.mark.usefixtures("tiny_backbones")
NAME = THREE[0]


@pytest.fixture
def run(trained_run):
    return trained_run()


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def drop_last_line(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def interrupt_after_one_epoch(run, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "print_epoch", stop)
        run.train(NAME)


def test_restart_in_the_split_lesson_sets_a_working_run_aside(run, make_run, capsys):
    model, scores = run.file("models", NAME).read_bytes(), run.scores().to_numpy()
    for _ in range(2):  # Left on, it neither loses the first nor piles up empty ones.
        assert make_run(restart=True).finished() == []
    assert "The old files are in run/set-aside/1." in capsys.readouterr().out
    (aside,) = map(StoredRun, (run.path / "set-aside").iterdir())
    assert aside.file("models", NAME).read_bytes() == model
    assert (aside.scores().to_numpy() == scores).all()


def test_restart_left_on_in_a_training_lesson_resumes(run, make_run, monkeypatch, capsys):
    expected = run.file("predictions", NAME).read_bytes()
    interrupt_after_one_epoch(again := make_run(split=False, restart=True).with_split(), monkeypatch)
    assert (run.path / "set-aside" / "1" / "models" / f"{NAME}.keras").exists()
    capsys.readouterr()
    again.train(NAME)
    printed = capsys.readouterr().out
    assert ("going on after epoch 1" in printed, "epoch 1/2" in printed) == (True, False)
    assert again.file("predictions", NAME).read_bytes() == expected


def test_a_damaged_checkpoint_is_named_and_the_training_starts_over(make_run, monkeypatch, capsys):
    interrupt_after_one_epoch(run := make_run(), monkeypatch)
    halve(run.file("checkpoints", NAME))
    run.train(NAME)
    assert f"{NAME}.h5 is damaged" in capsys.readouterr().out
    assert len(run.history(NAME)) == 2


@pytest.mark.parametrize(
    ("kind", "harm", "trains"),
    [
        ("predictions", halve, False),
        ("predictions", Path.unlink, False),
        ("predictions", drop_last_line, False),
        ("familiar", halve, False),
        ("familiar", Path.unlink, False),
        ("models", halve, True),
        ("models", Path.unlink, True),
        ("history", drop_last_line, True),
    ],
)
def test_a_damaged_file_is_refused_by_name_and_then_made_again(run, make_run, capsys, kind, harm, trains):
    expected, path = run.file("predictions", NAME).read_bytes(), run.file(kind, NAME)
    harm(path)
    with pytest.raises(DamagedError, match=rf"{kind}.{path.name} is (damaged|missing).*kneekit run"):
        Grader(run.path) and write_report(StoredRun(run.path))
    capsys.readouterr()
    prepare_folder(again := make_run(split=False))
    again.train(NAME)
    printed = capsys.readouterr().out
    assert (str(path) in printed, "Fitting" in printed) == (True, trains)
    assert again.check(kind, NAME)
    assert again.file("predictions", NAME).read_bytes() == expected


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table.assign(p0=table["p0"] + 0.1),
        lambda table: table.assign(p1="x"),
        lambda table: table.assign(predicted=5),
        lambda table: table.assign(grade=table["predicted"]),
        lambda table: table.assign(image=table["image"][0]),
        lambda table: table.drop(columns="p4"),
        lambda table: table[:0],
    ],
)
def test_predictions_that_were_edited_yield_no_score(make_run, edit):
    store_predictions(run := make_run(), NAME, 1, seed=0)
    edit(run.predictions(NAME)).to_csv(run.file("predictions", NAME), index=False)
    with pytest.raises(DamagedError, match=f"{NAME}.csv is damaged"):
        run.scores()


@pytest.mark.parametrize("harm", [halve, drop_last_line, Path.unlink])
def test_a_lost_split_is_dealt_again_only_if_it_comes_out_the_same(run, make_run, harm):
    path = run.path / "split.csv"
    expected = path.read_bytes()
    harm(path)
    with pytest.raises(DamagedError, match=r"split\.csv"):
        StoredRun(run.path).scores()
    make_run(split=False)
    assert path.read_bytes() == expected
    harm(path)
    edit_record(run, data__split_digest="other")
    with pytest.raises(DamagedError, match=r"split\.csv.*--restart"):
        make_run(split=False)


def test_a_damaged_record_names_its_way_out_and_that_keeps_the_models(run, make_run):
    halve(run.path / "run.json")
    with pytest.raises(DamagedError, match=r"run\.json is damaged.*--restart"):
        make_run()
    assert make_run(restart=True).record.backbones == {}
    assert (run.path / "set-aside" / "1" / "models" / f"{NAME}.keras").exists()


def test_a_backbone_that_beats_every_fusion_is_preferred_and_grades(make_run):
    run = make_run()
    for name in THREE[:2]:
        run.train(name)
    store_predictions(run, THREE[0], -9, seed=0)
    store_predictions(run, THREE[1], 3, seed=1)
    run.fuse("score_fusion")
    assert run.record.preferred == THREE[1]
    assert (Grader(run.path).judge.model, Grader(run.path).judge.members) == (THREE[1], [THREE[1]])
    assert "to every fusion" in write_report(run).read_text(encoding="utf-8")


def test_report_inside_a_run_folder_keeps_the_runs_own(make_run, monkeypatch, capsys):
    store_predictions(run := make_run(), NAME, 1, seed=0)
    run.refresh_metrics()
    (run.path / "report.html").write_text(page := "<!doctype html>")
    monkeypatch.chdir(run.path)
    monkeypatch.setattr("jinja2.Template.render", lambda *_, **__: "another page")
    assert main(["report", "oai-paper-clean"]) == 0
    assert main(["report", "oai-paper-clean", "--out", "report.html"]) == 1
    assert "report of the run around it" in capsys.readouterr().err
    assert [Path(name).read_text() for name in ("report.html", "comparison.html")] == [page, "another page"]


def test_the_run_line_and_every_caption_name_the_folder_in_use(make_run):
    store_predictions(run := make_run("mine"), NAME, 1, seed=0)
    assert repr(run).startswith("Run mine: ")
    assert run.scores().columns.name.startswith("mine, validation set")


@pytest.mark.parametrize("first", ["runs", "course/runs"])
def test_a_students_lessons_and_the_command_share_one_runs_folder(tmp_path, monkeypatch, first):
    monkeypatch.chdir(tmp_path)
    main(["init", "course", "--student"])
    (tmp_path / first / "a").mkdir(parents=True)
    (tmp_path / first / "a" / "run.json").touch()
    for start in ".", "course", "course/notebooks":
        monkeypatch.chdir(tmp_path / start)
        assert runs_folder().resolve() == tmp_path / first


@pytest.fixture
def with_sheet(own_phantoms):
    def write(change=lambda table: table):
        files = sorted(path.relative_to(own_phantoms) for path in own_phantoms.rglob("*.png"))
        table = pd.DataFrame({"image": files, "grade": [int(path.parent.name[0]) for path in files]})
        table["split"] = np.array(["train", "train", "val", "test"])[
            [int(path.stem[:7]) % 4 for path in files]
        ]
        change(table.assign(patient=[path.stem[:7] for path in files])).to_csv(
            own_phantoms / "labels.csv", index=False
        )
        return {"dataset": own_phantoms, "columns": "grade=grade,split=split", "split": False}

    return write


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.replace({"val": "test"}), "own split has changed"),
        (lambda table: table.assign(grade=4 - table["grade"]), "grades have changed"),
        (lambda table: table.assign(patient="p" + table["patient"]), "ids have changed"),
        (lambda table: table[1:], r"then, \d+ now; .*\.png is gone"),
    ],
)
def test_a_changed_dataset_is_refused_with_its_true_cause(make_run, with_sheet, change, cause):
    make_run(**with_sheet()).with_split()
    with pytest.raises(KneekitError, match=cause):
        make_run(**with_sheet(change))


def test_a_lessons_advice_is_in_parameters_and_leads_out(make_run, with_sheet, monkeypatch):
    make_run(**with_sheet()).with_split().train(NAME)
    changed = with_sheet(lambda table: table[1:])
    monkeypatch.delenv("KNEEKIT_COMMAND")
    with pytest.raises(KneekitError, match=r"the parameter `out`.*`restart = True`") as refusal:
        make_run(**changed)
    assert "--" not in str(refusal.value)
    (run := make_run(**changed, restart=True).with_split()).train(NAME)
    assert run.record.data.images == len(run.dataset.table)
    assert (run.path / "set-aside" / "1" / "models" / f"{NAME}.keras").exists()
