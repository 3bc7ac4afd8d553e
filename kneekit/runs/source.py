"""Where a run's images are, for what a report or an evaluation must look up in them."""

import os
from pathlib import Path

from kneekit.config.errors import KneekitError, option
from kneekit.config.files import write_bytes
from kneekit.config.recipe import NAMED_DATASETS
from kneekit.config.settings import Settings
from kneekit.datasets.dataset import KAGGLE_PAGES, Dataset, local_folder, locate, open_dataset
from kneekit.runs.folder import RunFolder

LOCATION = "dataset-location.txt"  # Not in run.json, which holds no local path and can be shared.


def remember_images(run: RunFolder, settings: Settings) -> None:
    if settings.dataset in NAMED_DATASETS and settings.dataset not in KAGGLE_PAGES:
        return
    path, place = run.path / LOCATION, os.fsencode(locate(settings.dataset, settings.data_dir).resolve())
    if not (path.exists() and path.read_bytes() == place):
        with run.shared_files():
            write_bytes(path, place)


def _place(run: RunFolder, data_dir: Path | None) -> Path | str:
    name, path = run.record.settings.dataset, run.path / LOCATION
    was = Path(os.fsdecode(path.read_bytes())) if path.exists() else None
    if was and was.exists():
        return was
    if name in KAGGLE_PAGES:
        if folder := local_folder(name, data_dir):
            return folder
        raise KneekitError(f"The dataset '{name}' is not on this machine. Give {option('data_dir', 'DIR')}.")
    if name in NAMED_DATASETS and not was:
        return name
    lack = "has been moved from its images" if was else "has not recorded where its images are"
    raise KneekitError(f"The run {run.name} {lack}. Name them with {option('trained_on', 'PATH')}.")


def images_of(run: RunFolder, trained_on: Path | str | None = None, data_dir: Path | None = None) -> Dataset:
    """The dataset that a run was made from, read as it was then. It may have gained images or columns since."""
    source = trained_on or _place(run, data_dir)
    dataset = open_dataset(source, data_dir, run.record.settings.columns, settled=False)
    if missing := set(run.split()["image"]) - set(dataset.table["image"]):
        raise KneekitError(
            f"{len(missing):,} images of the run {run.name} are not in the dataset '{Path(source).name}'. "
            f"Name the one that it was trained on with {option('trained_on', 'PATH')}."
        )
    return dataset
