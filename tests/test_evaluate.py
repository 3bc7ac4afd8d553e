"""A model on another dataset, without what it has already seen."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit import KneekitError
from kneekit.cli import main
from kneekit.runs.source import LOCATION
from tests.helpers import THREE, contents, write_image

pytestmark = pytest.mark.usefixtures("tiny_backbones")


def write_cohort(folder, images, grades, patients):
    names = [f"{'abcdefghij'[at % 10]}{'klmnopqrst'[at // 10]}.png" for at in range(len(images))]
    for name, image in zip(names, images, strict=True):
        write_image(folder / name, image)
    table = pd.DataFrame({"image": names, "grade": grades, "patient": patients})
    table.to_csv(folder / "labels.csv", index=False)
    return table


@pytest.fixture
def hospitals(make_run, knees, tmp_path):
    """A run, and another hospital: a resized mirror and a crop of training images, a patient, and strangers."""
    dataset = kneekit.open_dataset(knees)
    images, grades = dataset.read(dataset.table), dataset.table["grade"].to_numpy()
    is_home = np.arange(len(images)) % 5 > 0
    home = [image for image, chosen in zip(images, is_home, strict=True) if chosen]
    first = write_cohort(tmp_path / "home", home, grades[is_home], [f"SECRET{at}" for at in range(len(home))])
    (run := make_run(dataset=tmp_path / "home", split=False).with_split()).train(THREE[0])
    known = first.index[first["image"].isin(run.rows("train")["image"])]
    others = [
        cv2.resize(home[known[0]], None, fx=1.5, fy=1.5)[:, ::-1],
        home[known[1]][6:-4, 14:-8],
        *images[::5],
    ]
    patients = [
        "X",
        "Y",
        first["patient"][known[2]].lower(),
        *(f"SECRETLY{at}" for at in range(len(others) - 3)),
    ]
    return run, write_cohort(tmp_path / "away", others, [0, 0, *grades[::5]], patients)


def evaluated(tmp_path, *arguments):
    assert main(["evaluate", *map(str, arguments), "--out", str(tmp_path / "out")]) == 0
    predictions = pd.read_csv(
        tmp_path / "out" / "predictions.csv", index_col="image", dtype={"shared": str}
    ).fillna({"shared": ""})
    metrics = pd.read_csv(tmp_path / "out" / "metrics.csv", index_col="subset")
    return predictions, metrics, (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_twins_and_patients_of_the_training_data_are_left_out_of_the_headline(hospitals, tmp_path):
    run, away = hospitals
    write_image(
        tmp_path / "away" / away["image"][3], np.random.default_rng(0).integers(0, 255, (99, 99), np.uint8)
    )
    (tmp_path / "away" / away["image"][4]).write_text("broken")
    before = contents(run.path)
    predictions, metrics, page = evaluated(tmp_path, run.path, "--dataset", tmp_path / "away")
    predictions = predictions.loc[away["image"]]
    assert predictions["shared"].tolist() == ["twin", "twin", "patient"] + [""] * (len(away) - 3)
    assert predictions[["turned_away"]].assign(answered=predictions["predicted"].notna())[
        3:5
    ].to_numpy().tolist() == [
        [True, True],
        [True, False],
    ]
    new = predictions[3:].dropna(subset="predicted")
    headline = metrics.iloc[0]
    assert (headline["images"], headline["accuracy"]) == pytest.approx(
        (len(new), (new["grade"] == new["predicted"]).mean()), abs=1e-5
    )
    assert metrics["images"]["of those, turned away"] == new["turned_away"].sum()
    assert "random weights" in headline["caveats"]
    assert "are 2 twins of images that the model was trained or chosen on" in page
    assert not any(b"secret" in data.lower() for data in contents(tmp_path / "out").values())
    assert contents(run.path) == before

    predictions, _, page = evaluated(tmp_path, run.path, "--dataset", tmp_path / "away", "--unrelated-ids")
    assert predictions["shared"].value_counts().drop("").to_dict() == {"twin": 2}
    assert "declared to be other people" in page


def test_a_run_that_cannot_find_its_images_says_so_everywhere(hospitals, tmp_path, capsys):
    run, _ = hospitals
    (run.path / LOCATION).unlink()
    predictions, metrics, page = evaluated(tmp_path, run.path, "--dataset", tmp_path / "away")
    assert set(predictions["shared"]) == {""}
    assert metrics["caveats"].str.contains("not checked for twins").all()
    assert "Not checked for twins" in page
    assert "--trained-on" in capsys.readouterr().out
    moved = shutil.move(tmp_path / "home", tmp_path / "moved")
    predictions, *_ = evaluated(tmp_path, run.path, "--dataset", tmp_path / "away", "--trained-on", moved)
    assert (predictions["shared"] != "").sum() == 3


def test_on_its_own_test_set_a_run_gets_its_stored_predictions(trained_run, phantoms, tmp_path):
    run = trained_run()
    predictions, metrics, _ = evaluated(tmp_path, run.path, "--dataset", phantoms, "--split", "test")
    stored = run.predictions(THREE[0], "test")
    np.testing.assert_allclose(predictions["p0"][stored["image"]], stored["p0"], atol=1e-4)
    assert metrics["images"]["headline"] == len(stored)


def test_the_shipped_grader_knows_its_patients_by_name_even_without_their_images(
    knees, tmp_path, monkeypatch
):
    monkeypatch.delenv("KNEEKIT_DATA", raising=False)
    folder = shutil.copytree(knees, tmp_path / "knees")
    trained_on = kneekit.reference_runs("oai-tuned-clean")[0].rows("train")["image"][0].split("/")[-1]
    next(folder.glob("0*/*")).rename(folder / "0Normal" / trained_on.replace("png", "jpg"))
    predictions, metrics, page = evaluated(tmp_path, "--dataset", folder)
    from_oai = predictions.index.str.extract(r"/(.*)\.")[0].isin(
        kneekit.load_table("models/seen_in_digital")["image"]
    )
    assert from_oai.any()
    assert predictions["shared"].value_counts().drop("").to_dict() == {"twin": from_oai.sum(), "patient": 1}
    assert metrics["qwk"]["headline"] > 0.5
    assert "Not checked for twins" in page


def test_bad_input_gets_a_message_and_loses_nothing(trained_run, phantoms, knees, tmp_path):
    run = trained_run()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "metrics.csv").write_text("my,own\n")
    before = contents(tmp_path)
    for asked, cause in [
        ({"out": tmp_path / "mine"}, "did not write it"),
        ({"out": run.path}, "is a run"),
        ({"split": "test"}, "no test set of its own"),
        ({"split": "tset"}, "Did you mean 'test'"),
        ({"by": "sex"}, "has no table"),
        ({"trained_on": knees}, "are not in the dataset"),
    ]:
        with pytest.raises(KneekitError, match=cause):
            kneekit.evaluate(run, **{"dataset": knees, "out": tmp_path / "out"} | asked)
    assert contents(tmp_path) == before
