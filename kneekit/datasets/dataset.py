"""A dataset: where it is, what it holds, and a fingerprint of both."""

import hashlib
import logging
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneekit.config.columns import columns_text, parse_columns
from kneekit.config.errors import KneekitError, option, unknown_name
from kneekit.config.files import DATA
from kneekit.config.recipe import NAMED_DATASETS
from kneekit.datasets.ids import link
from kneekit.datasets.images import UnreadableError, read_image
from kneekit.datasets.layout import Layout, list_images
from kneekit.datasets.parallel import map_files
from kneekit.datasets.phantom import phantom_folder

DEMO_CREDIT = "Radiographs: Gornale and Patravali, doi:10.17632/t9ndx37v5h.1, CC BY 4.0, re-encoded"
KAGGLE_PAGES = {
    "digital": "hafiznouman786/annotated-dataset-for-knee-arthritis-detection",
    "oai": "shashwatwork/knee-osteoarthritis-dataset-with-severity",
}
# Without a version, kagglehub asks Kaggle for the newest on every call, and fails offline.
KAGGLE_VERSION = 1
KAGGLE_INPUTS = Path("/kaggle/input")


def sample_films() -> list[Path]:
    """Three whole radiographs that ship with the kit. data/films/README.md has their credit."""
    return sorted(DATA.glob("films/*.jpg"))


def local_folder(name: str, data_dir: Path | None) -> Path | None:
    """`digital` or `oai` in `data_dir` or the folder that KNEEKIT_DATA names, else among a Kaggle notebook's inputs."""
    parent = data_dir or os.environ.get("KNEEKIT_DATA")
    page = Path(KAGGLE_PAGES[name])
    places = [Path(parent).expanduser() / name] if parent else []
    places += [KAGGLE_INPUTS / page.name, KAGGLE_INPUTS / "datasets" / page]
    return next((place for place in places if place.is_dir()), None)


def _download(name: str, data_dir: Path | None) -> Path:
    import kagglehub

    # kagglehub logs to standard output, where `audit --json` writes its data.
    log = logging.getLogger("kagglehub")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        return Path(kagglehub.dataset_download(f"{KAGGLE_PAGES[name]}/versions/{KAGGLE_VERSION}"))
    except Exception as error:  # kagglehub passes on whatever its HTTP client raises.
        place = f"is not in {data_dir}" if data_dir else "was not found here"
        page = f"https://www.kaggle.com/datasets/{KAGGLE_PAGES[name]}"
        advice = (
            f"Click 'Add Input' beside this notebook, and add {page}."
            if "KAGGLE_KERNEL_RUN_TYPE" in os.environ
            else f"Fetch {page}, unpack it into DIR/{name}, and give {option('data_dir', 'DIR')}."
        )
        raise KneekitError(
            f"The dataset '{name}' {place}, and downloading it failed: {error}\n{advice}"
        ) from error
    finally:
        log.setLevel(level)


def locate(source: str, data_dir: Path | None) -> Path:
    if source == "demo":
        return DATA / "demo"
    if source == "phantom":
        return phantom_folder()
    if source in KAGGLE_PAGES:
        return local_folder(source, data_dir) or _download(source, data_dir)
    if not (path := Path(source).expanduser()).exists():
        raise unknown_name("dataset or folder", source, NAMED_DATASETS)
    return path


def _digest(table: pd.DataFrame | pd.Series, files: bytes = b"") -> str:
    text = table.to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(text.encode(errors="surrogateescape") + files).hexdigest()


def _file_digest(path: Path) -> bytes:
    try:
        return hashlib.sha256(path.read_bytes()).digest()
    except OSError as error:
        raise UnreadableError(path, str(error.strerror)) from error


class Dataset(Layout):
    def paths(self, images: Iterable[str] | None = None) -> list[Path]:
        return [self.root / image for image in (self.table["image"] if images is None else images)]

    def read(self, rows: pd.DataFrame) -> list[np.ndarray]:
        """The images that these rows name, as 8-bit grey and at their own size."""
        return map_files(read_image, self.paths(rows["image"]))

    def check_settled(self) -> None:
        if self.questions:
            raise KneekitError("\n".join(self.questions))

    @cached_property
    def _file_digests(self) -> bytes:
        return b"".join(map_files(_file_digest, self.paths()))

    @cached_property
    def fingerprint(self) -> str:
        """Changes if any image is added, removed, moved, altered or labelled otherwise."""
        return _digest(self.table, self._file_digests)

    @property
    def fingerprint_without_split(self) -> str:
        """What a run recorded that was stored without this dataset's own split."""
        return _digest(self.table.assign(given_split=None), self._file_digests)

    @cached_property
    def digests(self) -> dict[str, str]:
        """The fingerprint's parts, which tell what has changed; and one of the evidence on patients."""
        parts = {name: _digest(values) for name, values in self.table.items()}
        linked = link(len(self.table), [one.ids for one in self.evidence])
        parts |= {"pixels": hashlib.sha256(self._file_digests).hexdigest(), "evidence": _digest(linked)}
        return {name: digest[:16] for name, digest in parts.items()}

    def describe(self) -> list[str]:
        """How the table and the paths were read."""
        lines = {
            "Columns used": columns_text(self.used_columns).replace(",", ", "),
            "Patients grouped by": " and ".join(dict.fromkeys(one.source for one in self.evidence)),
            "Columns not used": ", ".join(self.unused_columns),
        }
        return [f"{title}: {text}" for title, text in lines.items() if text]


def open_dataset(
    source: str | Path, data_dir: Path | None = None, columns: Any = None, settled: bool = True
) -> Dataset:
    """`source` is demo, phantom, digital, oai, a folder of graded images, or its table of labels.

    Unless `settled` is off, a dataset that can be read in more than one way is refused.
    """
    dataset = Dataset(**vars(list_images(locate(str(source), data_dir), parse_columns(columns))))
    if settled:
        dataset.check_settled()
    return dataset
