"""From a folder to a table of images: by its labels.csv if it has one, else by its class folders."""

from pathlib import Path, PurePosixPath

import pandas as pd

from kneekit.datasets.class_folders import read_class_folders
from kneekit.datasets.label_table import read_label_table
from kneekit.datasets.listing import files_below, is_document
from kneekit.errors import KneekitError
from kneekit.files import inert_path

_OAI_NAME = r"(?:^|/)(\d{7})[LRlr]\.\w+$"


def list_images(source: Path) -> tuple[Path, pd.DataFrame, list[str]]:
    """The dataset's root; its table of image, grade, patient and given_split; and files there without a grade.

    `source` is a folder, or a table of labels in the folder of its images.
    """
    folder = source.parent if source.is_file() else source
    files = files_below(folder)
    images = [file for file in files if not is_document(file)]
    tables = (
        [source]
        if source.is_file()
        else [folder / file for file in files if file.name.lower() == "labels.csv"]
    )
    if len(tables) > 1:
        raise KneekitError(
            "\n  ".join([f"{folder} holds several tables. Name the one that you mean:", *map(str, tables)])
        )
    if tables:
        root = PurePosixPath(tables[0].parent.relative_to(folder).as_posix())
        table = read_label_table(tables[0], _below(root, images))
    else:
        root, table = read_class_folders(folder, images)
    ungraded = sorted(set(map(str, _below(root, images))) - set(table["image"]))

    unsplit = table["given_split"].isna()
    if unsplit.any() and not unsplit.all():
        raise KneekitError(
            f"In {source}, some images are in a split and {unsplit.sum():,} are not, such as "
            f"{table['image'][unsplit].iloc[0]}. Give every image a split, or none."
        )
    if table["given_split"].nunique() == 1:  # A lone Training/ folder is no split.
        table["given_split"] = None
    table["patient"] = table["patient"].fillna(table["image"].str.extract(_OAI_NAME)[0])
    table["image"] = table["image"].map(inert_path)
    return folder / root, table, ungraded


def _below(root: PurePosixPath, images: list[PurePosixPath]) -> list[PurePosixPath]:
    return (
        [image.relative_to(root) for image in images if image.is_relative_to(root)] if root.parts else images
    )
