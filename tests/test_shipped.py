"""Grading with nothing to train, and whole films for a run that learned from crops."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import kneekit
from kneekit.cli import main
from kneekit.config.grades import PROBABILITY_COLUMNS
from kneekit.datasets.runtime import MODELS, infer
from tests.helpers import ROOT, THREE, edit_record, labelled_film, write_dicom, write_image

FILMS = kneekit.sample_films()


def test_the_command_grades_a_dicom_film_without_the_training_libraries(tmp_path):
    film, labels = labelled_film("OP14.jpg")
    write_dicom(tmp_path / "film.dcm", 4095 - 16 * film.astype(np.uint16), bits=12, photometric="MONOCHROME1")
    code = "import sys; from kneekit.cli import main; main(['grade', 'film.dcm', '--csv', 'grades.csv']);"
    code += "print({'keras', 'tensorflow', 'jax', 'sklearn', 'matplotlib'} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == "set()"
    assert result.stderr == "For teaching and research, not for diagnosis.\n"
    table = pd.read_csv(tmp_path / "grades.csv")
    assert ",".join(table) == "image,grade,p0,p1,p2,p3,p4,note,knee,x,y,width,model"
    assert (table["knee"].tolist(), table["grade"].notna().all()) == ([1, 2], True)
    np.testing.assert_allclose(table[["x", "y", "width"]], labels, atol=0.1 * labels[0, 2])


def test_the_runtime_answers_as_the_keras_model_did_when_it_was_trained():
    expected = pd.read_csv(ROOT / "tests" / "shipped_answers.csv")
    grader = kneekit.Grader()
    views = [
        grader.frame(labelled_film(row.image)[0], kneekit.Knee(row.x, row.y, row.width))
        for row in expected.itertuples()
    ]
    np.testing.assert_allclose(grader.predict(np.stack(views)), expected[PROBABILITY_COLUMNS], atol=0.01)


@pytest.mark.slow
def test_an_exported_network_gives_the_answers_of_keras(tmp_path):
    from kneekit.models.classifier import build_classifier
    from kneekit.runs.weights import fetch
    from tools.shipped.export import export
    from tools.shipped.grader import BACKBONE, with_signature

    recipe = kneekit.load_recipe("tuned").changed(height=64, width=96)
    model = with_signature(build_classifier(BACKBONE, recipe, fetch([BACKBONE])[BACKBONE].path))
    export(model, tmp_path / "model.onnx")
    images = np.stack([cv2.resize(kneekit.read_image(film), (96, 64)) for film in FILMS])
    for ours, expected in zip(infer(tmp_path / "model.onnx", images), model(images[..., None]), strict=True):
        assert np.abs(ours - expected).max() < 0.01 * np.abs(expected).max()


def test_training_and_grading_frame_a_knee_alike(make_run):
    grader, (film, _) = kneekit.Grader(), labelled_film("N28.jpg")
    recipe = kneekit.load_recipe("quick").changed(framing="finder", clahe_clip=0, height=192, width=352)
    np.testing.assert_array_equal(
        make_run().prepare(film, recipe), grader.frame(film, *kneekit.find_knees(film))
    )


def test_a_knee_and_its_mirror_get_the_same_grade(tmp_path, knees):
    originals = [*FILMS, *sorted(knees.glob("*/*"))[::8]]
    mirrors = [
        write_image(tmp_path / f"{at}.png", kneekit.read_image(path)[:, ::-1])
        for at, path in enumerate(originals)
    ]
    ours, theirs = kneekit.grade(originals), kneekit.grade(mirrors[::-1])[::-1].reset_index(drop=True)
    assert ours["grade"].nunique() >= 3
    assert ours[["grade", "note", "y", "width"]].equals(theirs[["grade", "note", "y", "width"]])
    np.testing.assert_allclose(ours[PROBABILITY_COLUMNS], theirs[PROBABILITY_COLUMNS], atol=1e-6)


def test_it_grades_knees_of_another_hospital_in_the_right_order(knees):
    table = kneekit.grade(knees)
    truth = table["image"].map(lambda name: int(Path(name).parent.name[0]))
    assert table["grade"].notna().mean() > 0.9
    assert truth.corr(table["grade"].astype(float), method="spearman") > 0.6


def test_what_gets_no_grade_gets_its_own_reason_and_its_place_on_the_page(tmp_path):
    film, ((_, _, width),) = labelled_film("N28.jpg")
    others = {
        "small": cv2.resize(film, None, fx=45 / width, fy=45 / width, interpolation=cv2.INTER_AREA),
        "on its side": film.T,
        "streaked": np.where(np.arange(len(film))[:, None] % 12 < 2, film // 2, film),
    }
    files = [FILMS[2], *(write_image(tmp_path / f"{name}.png", image) for name, image in others.items())]
    table = kneekit.grade([*files, tmp_path / "absent.png"], html=tmp_path / "page.html")
    reasons = ["", "metal", "under 60 pixels", "no knee found", "unlike the frontal knees", "unreadable"]
    assert all(reason in note for reason, note in zip(reasons, table["note"], strict=True)), table["note"]
    assert table[["grade", "p0"]].notna().all(axis=1).tolist() == [True] + [False] * 5
    page = BeautifulSoup((tmp_path / "page.html").read_text(encoding="utf-8"), "html.parser")
    assert page.select_one(".answer").text == "5 images: 1 knee graded; 3 knees and 2 images turned away."
    assert [len(page.select(part)) for part in ("svg image", ".graded rect", ".refused rect")] == [4, 1, 3]
    assert table["model"][0] in page.text
    assert "not for diagnosis" in page.text


def test_a_misspelt_run_does_not_hand_its_images_to_the_shipped_grader(tmp_path, capsys):
    assert main(["grade", str(tmp_path / "rnu"), str(FILMS[0])]) == 1
    assert "does not exist" in capsys.readouterr().err


def test_the_models_are_small_enough_to_ship():
    assert sum(path.stat().st_size for path in MODELS.iterdir()) <= 20_000_000


@pytest.mark.usefixtures("tiny_backbones")
def test_a_run_that_learned_from_crops_never_grades_a_film_as_one_picture(make_run, knees, tmp_path):
    (run := make_run(dataset=knees, split=False).with_split()).train(THREE[0])
    grader, (film, labels) = kneekit.Grader(run), labelled_film("OP14.jpg")
    assert grader.grade(FILMS[1])["knee"].tolist() == [1, 2]
    assert grader.grade(FILMS[2])["note"].str.contains("metal").tolist() == [False, True]
    crop, (x, y, width) = run.record.data.crop, labels[0]
    by_hand = film[
        int(y - crop.above * width) : int(y + (crop.down - crop.above) * width),
        max(int(x - crop.across * width / 2), 0) : int(x + crop.across * width / 2),
    ]
    (view, _) = (sight.view for sight in next(grader.films([FILMS[1]]))[0].sights)
    assert np.corrcoef(view.ravel(), run.prepare(by_hand).ravel())[0, 1] > 0.7

    edit_record(run, data__crop=None)  # As a run of version 0.2.0.
    table = kneekit.grade(run.path, FILMS[1])
    assert table["grade"].isna().all()
    assert table["note"].str.contains("a whole film").all()
    assert make_run(dataset=knees, split=False).record.data.crop == crop


@pytest.mark.real_data
def test_no_implant_chest_or_lower_leg_gets_a_grade():
    data = Path(os.environ["KNEEKIT_DATA"])
    if not (files := [*data.glob("not_gradable/*"), *data.glob("dicom/*")]):
        pytest.skip("KNEEKIT_DATA has no such images")
    table = kneekit.grade(files)
    assert table["grade"].isna().all()
    assert not table["note"][~table["image"].str.contains("implant")].str.contains("metal").any()
