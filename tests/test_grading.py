import os
import shutil
import sys

import cv2
import numpy as np
import pandas as pd
import pytest

from kneekit.cli import main
from kneekit.config.errors import KneekitError
from kneekit.config.grades import PROBABILITY_COLUMNS
from kneekit.datasets.images import read_image
from kneekit.grading import Grader, grade
from kneekit.stats.fusions import FUSIONS
from tests.helpers import THREE, edit_record, train_and_fuse, write_dicom, write_image

pytestmark = pytest.mark.usefixtures("tiny_backbones")


@pytest.fixture
def run(trained_run):
    return trained_run()


def test_every_fusion_reproduces_its_stored_predictions(make_run):
    train_and_fuse(run := make_run())
    for model in THREE[1], *FUSIONS:
        edit_record(run, preferred=model)
        grader = Grader(run.path)
        stored = run.predictions(model, "test")
        table = grader.grade(run.dataset.paths(stored["image"])).dropna()
        assert len(table) >= len(stored) - 2
        stored = stored.loc[table.index]
        np.testing.assert_allclose(table[PROBABILITY_COLUMNS], stored[PROBABILITY_COLUMNS], atol=1e-4)
        assert table["grade"].tolist() == stored["predicted"].tolist()


def test_the_format_does_not_change_the_answer(run, tmp_path):
    original = run.dataset.paths(run.rows("test")["image"])[3]
    deep = read_image(original).astype(np.uint16) * 16
    copies = [
        write_image(tmp_path / "a.tif", deep),
        write_image(tmp_path / "a.bmp", np.dstack([read_image(original)] * 3)),
        write_dicom(tmp_path / "IM0001", 4095 - deep, bits=12, photometric="MONOCHROME1"),
    ]
    probabilities = grade(run.path, [original, *copies])[PROBABILITY_COLUMNS].to_numpy()
    np.testing.assert_allclose(probabilities, probabilities[[0] * 4], atol=1e-6, equal_nan=False)


def test_bad_images_get_a_note_and_the_rest_a_grade(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    knee = read_image(run.dataset.paths(run.rows("test")["image"])[3])
    write_image(tmp_path / "new" / "<i>knee.png", knee)
    write_image(tmp_path / "new" / "blank.png", np.zeros_like(knee))
    (tmp_path / "new" / "broken.png").write_text("broken")
    write_image(
        tmp_path / "new" / "noise.png",
        cv2.resize(np.random.default_rng(0).integers(0, 255, (32, 32), np.uint8), knee.shape),
    )
    (tmp_path / "new" / ".DS_Store").touch()
    write_dicom(tmp_path / "=2+2", knee, bits=8, PatientName="SECRET^Name", PatientID="SECRET")

    command = ["grade", str(run.path), "new", "=2+2", "absent.png", "--csv", "out.csv", "--html", "out.html"]
    assert main(command) == main(command) == 0
    table, page = pd.read_csv("out.csv"), (tmp_path / "out.html").read_text(encoding="utf-8")
    assert list(table)[:8] == ["image", "grade", "p0", "p1", "p2", "p3", "p4", "note"]
    assert table["grade"].notna().tolist() == [True, False, False, False, True, False]
    reasons = table["note"][table["grade"].isna()].str.split(":").str[0].tolist()
    assert reasons == ["not graded", "unreadable", "not graded", "unreadable"]
    assert table["note"].str.contains("random weights").all()
    assert table["image"][4] == "./=2+2"
    assert (page.count("<img"), "<i>" in page, "&lt;i&gt;knee" in page) == (2, False, True)
    assert "SECRET" not in page + table.to_string()
    assert main(["grade", str(run.path), "absent.png"]) == 1


def test_a_phantom_run_says_that_it_grades_no_real_knees(run):
    edit_record(run, settings__dataset="phantom")
    assert "no grader of real knees" in grade(run.path, run.dataset.paths()[0])["note"][0]


def test_another_file_is_never_overwritten(run, tmp_path):
    (tmp_path / "labels.csv").write_text("image,grade\na.png,1\n")
    with pytest.raises(KneekitError, match="did not write it"):
        grade(run.path, run.dataset.paths()[0], csv=tmp_path / "labels.csv")
    assert (tmp_path / "labels.csv").read_text() == "image,grade\na.png,1\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_names_may_be_text_and_in_any_encoding(run, tmp_path, capsys):
    name = os.fsdecode(os.fsencode(tmp_path) + b"/kn\xe4.png")
    shutil.copyfile(run.dataset.paths(run.rows("train")["image"])[0], name)
    grader = Grader(run.path)
    assert grader.grade([name]).equals(grader.grade(name))
    assert main(["grade", str(run.path), name]) == 0
    assert "kn\\udce4.png" in capsys.readouterr().out


def test_each_of_two_knees_gets_the_grade_that_it_has_alone(make_run, knees, tmp_path):
    run = make_run(dataset=knees, override="height=32,width=32,framing=edges", split=False).with_split()
    run.train(THREE[0])
    left, right = run.dataset.read(run.rows("train").iloc[[0, 20]])
    images = {"left": left, "right": right, "both": np.hstack([left, right])}
    table = grade(run, [write_image(tmp_path / f"{name}.png", image) for name, image in images.items()])
    assert table["knee"].tolist() == [1, 1, 1, 2]
    alone, together = np.split(table[PROBABILITY_COLUMNS].to_numpy(), 2)
    np.testing.assert_allclose(alone, together, atol=1e-6, equal_nan=False)
