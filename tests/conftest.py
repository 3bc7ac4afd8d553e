import os
import shutil
from pathlib import Path

import pytest

from kneekit.datasets import make_split, open_dataset, survey
from kneekit.datasets.phantom import write_phantoms
from kneekit.lesson import Run
from kneekit.models.networks import NETWORKS
from kneekit.settings import Settings
from tests.helpers import THREE, tiny_network


def pytest_collection_modifyitems(items):
    if not os.environ.get("KNEEKIT_DATA"):
        for item in items:
            if item.get_closest_marker("real_data"):
                item.add_marker(pytest.mark.skip(reason="KNEEKIT_DATA is not set"))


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
def surveyed(phantoms):
    return survey(open_dataset(str(phantoms)))


@pytest.fixture
def tiny_backbones(monkeypatch):
    """Three-layer networks under the real names, for tests of everything around the networks."""
    for name in THREE:
        monkeypatch.setitem(NETWORKS, name, tiny_network(4 + 4 * THREE.index(name)))


@pytest.fixture
def make_run(phantoms, surveyed, tmp_path):
    """Opens a small run that has its split."""

    def make(out="run", split=True, **parameters):
        defaults = {
            "dataset": phantoms,
            "backbones": THREE,
            "from_scratch": "all",
            "epochs": 2,
            "override": "height=32,width=32,head_units=8,feature_epochs=2,learning_rate=0.02",
        }
        run = Run(Settings.parse(defaults | {"out": tmp_path / out} | parameters))
        if split:
            run.save_split(make_split(surveyed.files, run.settings.protocol, run.settings.seed))
        return run

    return make
