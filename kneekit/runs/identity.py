"""Whether a folder holds the run that some settings and images describe; and if not, which folder does."""

import glob
import itertools
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kneekit.config.columns import columns_text
from kneekit.config.errors import DamagedError, note, option
from kneekit.config.recipe import BUILT_IN, Recipe
from kneekit.config.settings import Settings
from kneekit.datasets.dataset import Dataset
from kneekit.runs.folder import RunFolder
from kneekit.runs.record import RANDOM, Record

_PARTS = {
    "pixels": "the images have changed: a file of the same name holds other bytes",
    "grade": "the grades have changed",
    "given_split": "the dataset's own split has changed",
    "patient": "the patients' ids have changed",
}


def recipe_meant(record: Record, settings: Settings) -> Recipe:
    """The stored recipe if the settings are those that made it, though the built-in one has changed since."""
    stored = record.settings
    is_same = (
        settings.recipe in BUILT_IN
        and (stored.recipe, stored.dataset) == (settings.recipe, settings.dataset_name)
        and stored.overridden.keys() <= settings.changes.keys()
        and stored.fields.changed(**settings.changes) == stored.fields
    )
    return stored.fields if is_same else settings.training_recipe


def changed_settings(record: Record, settings: Settings) -> list[str]:
    was = record.settings
    pairs = {
        "dataset": (was.dataset, settings.dataset_name),
        "protocol": (was.protocol, settings.protocol),
        "seed": (was.seed, settings.seed),
        "fold": (was.fold or "not set", settings.fold or "not set"),
        **{name: (getattr(was.fields, name), value) for name, value in recipe_meant(record, settings)},
    }
    if was.split_seed is not None or settings.split_seed is not None:
        pairs["split_seed"] = was.seed_of_split, settings.seed_of_split
    if was.columns is not None:  # Without them, the fingerprint tells whether the table is read alike.
        pairs["columns"] = (
            columns_text(was.columns) or "not set",
            columns_text(settings.columns) or "not set",
        )
    return [f"{name} was {then} and is now {now}" for name, (then, now) in pairs.items() if then != now]


def changed_weights(record: Record, settings: Settings, backbones: Iterable[str]) -> list[str]:
    return [
        f"{name} started from {made.weights} weights, and {option('from_scratch')} now says otherwise"
        for name in backbones
        if (made := record.backbones.get(name))
        and (made.weights == RANDOM) != settings.starts_from_random(name)
    ]


def changed_data(run: RunFolder, dataset: Dataset) -> list[str]:
    data = run.record.data
    if data.fingerprint == dataset.fingerprint:
        return []
    # A run without digests was stored when a split in the folders or in an unusual column went unread.
    if data.digests is None and data.fingerprint == dataset.fingerprint_without_split:
        return []
    if data.images != len(dataset.table):
        gone: list[str] = []
        with suppress(DamagedError):
            gone = sorted(set(run.split()["image"]) - set(dataset.table["image"])) if run.has_split else []
        example = "".join(f"; {image} is gone" for image in gone[:1])
        return [f"the images have changed ({data.images:,} then, {len(dataset.table):,} now{example})"]
    if data.digests is None:
        return ["an image, or its name, grade, patient or split, has changed"]
    if data.digests["image"] != dataset.digests["image"]:
        return ["the images have changed: some were renamed or moved"]
    return [words for part, words in _PARTS.items() if data.digests[part] != dataset.digests[part]]


def differ_in_protocol_alone(first: Record, second: Record) -> bool:
    ours, theirs = (
        (
            one.data.fingerprint,
            one.settings.seed,
            one.settings.seed_of_split,
            one.settings.fold,
            one.settings.fields,
        )
        for one in (first, second)
    )
    return ours == theirs and first.settings.protocol != second.settings.protocol


def _changes(folder: Path, settings: Settings) -> list[str]:
    if not (run := RunFolder(folder)).exists:
        return []
    try:
        return changed_settings(run.record, settings) + changed_weights(
            run.record, settings, settings.backbones
        )
    except DamagedError:
        return []  # Opening the run names the file, and the way out.


def place(settings: Settings) -> Settings:
    """The same settings, with `out` set to NAME-2, NAME-3 and so on if the default NAME holds another run."""
    usual = settings.folder
    if settings.out or not (changes := _changes(usual, settings)):
        return settings
    numbered = sorted(usual.parent.glob(f"{glob.escape(usual.name)}-[0-9]*"))
    folder = next((one for one in numbered if RunFolder(one).exists and not _changes(one, settings)), None)
    if folder is None and settings.restart:
        return settings
    names = (usual.with_name(f"{usual.name}-{number}") for number in itertools.count(2))
    folder = folder or next(one for one in names if one not in numbered)
    note(f"{usual.name} holds another run ({changes[0]}), so this one is {folder.name}.")
    return settings.model_copy(update={"out": folder})
