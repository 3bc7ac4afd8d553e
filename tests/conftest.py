import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from kneekit.config.backbones import BACKBONES
from kneekit.config.errors import UNDER_THE_COMMAND
from kneekit.config.settings import Settings
from kneekit.datasets.dataset import open_dataset
from kneekit.datasets.phantom import write_phantoms
from kneekit.datasets.split import make_split
from kneekit.datasets.survey import survey
from kneekit.runs.run import Run
from tests.helpers import THREE


def pytest_collection_modifyitems(items):
    if not os.environ.get("KNEEKIT_DATA"):
        for item in items:
            if item.get_closest_marker("real_data"):
                item.add_marker(pytest.mark.skip(reason="KNEEKIT_DATA is not set"))


@pytest.fixture(autouse=True)
def advice_in_flags(monkeypatch):
    """Messages speak as they do under the command, which would leave this set anyway."""
    monkeypatch.setenv(UNDER_THE_COMMAND, "1")


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "knees"
    write_phantoms(folder, patients=120)
    return folder


@pytest.fixture
def own_phantoms(phantoms, tmp_path):
    """A copy that a test may change."""
    return Path(shutil.copytree(phantoms, tmp_path / "knees"))


@pytest.fixture(scope="session")
def knees(tmp_path_factory):
    """Eighty real knees of demo, one to an image, of which no two are twins."""
    folder, demo = tmp_path_factory.mktemp("real") / "knees", open_dataset("demo")
    some = demo.table.sample(frac=1, random_state=0).groupby("grade").head(30).sort_index(ignore_index=True)
    files = survey(replace(demo, table=some)).files.query("not two_knees and format == 'jpg'")
    for image in files.drop_duplicates("group").groupby("grade").head(16)["image"]:
        (folder / image).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(demo.root / image, folder / image)
    return folder


@pytest.fixture(scope="session")
def surveyed(phantoms):
    return survey(open_dataset(str(phantoms)))


def shrink_backbones(monkeypatch):
    for name, network in zip(THREE, ("narrow", "medium", "wide"), strict=True):
        tiny = replace(BACKBONES[name], network=f"tests.helpers:{network}", scaling="inside")
        monkeypatch.setitem(BACKBONES, name, tiny)


@pytest.fixture
def tiny_backbones(monkeypatch):
    """Three-layer networks under the real names, for tests of everything around the networks."""
    shrink_backbones(monkeypatch)


@pytest.fixture(scope="session")
def open_small(phantoms, surveyed):
    def open_it(out, split=True, **parameters):
        defaults = {
            "dataset": phantoms,
            "backbones": THREE,
            "from_scratch": "all",
            "epochs": 2,
            "override": "height=32,width=32,head_units=8,feature_epochs=2,learning_rate=0.02",
        }
        run = Run(Settings.parse(defaults | {"out": out} | parameters))
        if "dataset" not in parameters:
            run.surveyed = surveyed
        if split:
            run.save_split(
                make_split(
                    surveyed.files, run.settings.protocol, run.settings.seed_of_split, run.settings.fold
                )
            )
        return run

    return open_it


@pytest.fixture
def make_run(open_small, tmp_path):
    """Opens a small run that has its split."""
    return lambda out="run", **parameters: open_small(tmp_path / out, **parameters)


@pytest.fixture(scope="session")
def trained_once(open_small, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        shrink_backbones(monkeypatch)
        (run := open_small(tmp_path_factory.mktemp("trained"))).train(THREE[0])
    return run.path


@pytest.fixture
def trained_run(trained_once, make_run, tmp_path):
    """Opens a copy of a small run that has trained its first backbone."""

    def copy(out="run"):
        shutil.copytree(trained_once, tmp_path / out)
        return make_run(out, split=False)

    return copy
