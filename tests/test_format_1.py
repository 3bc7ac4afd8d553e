"""A run that version 0.2.0 really stored grades, reports and resumes."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.cli import main
from kneekit.config import recipe
from kneekit.config.grades import PROBABILITY_COLUMNS
from tests import format_1
from tests.format_1 import FINISHED, INTERRUPTED, SETTINGS
from tests.helpers import contents

pytestmark = pytest.mark.usefixtures("tiny_backbones")
STORED = json.loads((format_1.HERE / "run" / "run.json").read_text())


@pytest.fixture(scope="module")
def knees(tmp_path_factory):
    return format_1.copy_knees(tmp_path_factory.mktemp("format_1") / "knees")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(format_1.HERE / "run", tmp_path / "run")


def test_it_grades_as_it_did_and_stays_as_it_is(folder, knees, tmp_path):
    expected, before = pd.read_csv(format_1.HERE / "grades.csv"), contents(folder)
    table = kneekit.grade(folder, [knees / image for image in expected["image"]], html=tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count("<img") == table["grade"].count()
    of_two = table.duplicated("image", keep=False)  # One image shows two knees, and has a row for each.
    assert table["knee"][of_two].tolist() == [1, 2]
    assert kneekit.read_image(table["image"][of_two.idxmax()]).shape[1] == 640
    table, expected = table[~of_two], expected.drop(of_two.idxmax())
    np.testing.assert_allclose(table[PROBABILITY_COLUMNS], expected[PROBABILITY_COLUMNS], atol=1e-4)
    assert table["grade"].fillna(-1).tolist() == expected["grade"].fillna(-1).tolist()
    assert contents(folder) == before


def test_it_reports_its_own_scores(folder, tmp_path):
    assert main(["report", str(folder), "--out", str(tmp_path / "page.html")]) == 0
    expected = pd.read_csv(folder / "metrics.csv", index_col="model")
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count("<h4>") == len(expected) == 7
    run = kneekit.load_run(folder)
    ours = run.measures(run.finished(), "test")
    pd.testing.assert_frame_equal(ours, expected[ours.columns], atol=1e-5, check_names=False)


def test_it_resumes_to_what_that_version_would_have_got(folder, knees, capsys):
    models = contents(folder / "models")
    run = kneekit.open_run(dataset=knees, out=folder, **SETTINGS)
    for name in *FINISHED, INTERRUPTED:
        run.train(name)
    assert [line[:9] for line in capsys.readouterr().out.splitlines() if line.startswith("epoch")] == [
        "epoch 3/3"
    ]
    expected = pd.read_csv(format_1.HERE / "resumed.csv")[PROBABILITY_COLUMNS]
    np.testing.assert_allclose(run.probabilities(INTERRUPTED), expected, atol=1e-3)
    assert all(run.file("models", name).read_bytes() == models[run.file("models", name)] for name in FINISHED)
    run.fuse()
    assert len(run.finished()) == 8


def test_every_recipe_field_that_came_later_has_a_default():
    later = recipe.Recipe.model_fields.keys() - STORED["settings"]["fields"].keys()
    assert later
    assert [name for name in later if recipe.Recipe.model_fields[name].is_required()] == []


def test_it_keeps_its_recipe_when_the_built_in_one_changes(folder, knees, tmp_path, monkeypatch):
    changed = tmp_path / "quick.toml"
    changed.write_text("preview_epochs = 2\nordinal_smoothing = 0.2\n" + recipe.BUILT_IN["quick"].read_text())
    monkeypatch.setitem(recipe.BUILT_IN, "quick", changed)
    run = kneekit.open_run(dataset=knees, out=folder, **SETTINGS)
    assert run.recipe == recipe.Recipe(**STORED["settings"]["fields"])
    assert "It keeps the recipe 'quick'" in repr(run)
    with pytest.raises(kneekit.KneekitError, match="epochs was 3 and is now 4"):
        kneekit.open_run(dataset=knees, out=folder, **SETTINGS | {"epochs": 4})
    assert (
        kneekit.open_run(dataset=knees, out=folder, restart=True, **SETTINGS).recipe.ordinal_smoothing == 0.2
    )


def test_a_later_versions_recipe_field_is_refused_and_its_other_keys_are_kept(folder):
    (folder / "run.json").write_text(json.dumps(STORED | {"later": [1]}))
    kneekit.load_run(folder).refresh_metrics()
    assert json.loads((folder / "run.json").read_text())["later"] == [1]
    later = STORED["settings"] | {"fields": STORED["settings"]["fields"] | {"mixup": 0.2}}
    (folder / "run.json").write_text(json.dumps(STORED | {"settings": later}))
    with pytest.raises(kneekit.KneekitError, match="'mixup', which is new"):
        kneekit.Grader(folder)
