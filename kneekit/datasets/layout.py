"""List the images of a folder of class folders, wherever in a download they lie."""

import os
import re
from pathlib import Path, PurePosixPath

import pandas as pd

from kneekit.datasets.images import IMAGE_SUFFIXES
from kneekit.errors import KneekitError
from kneekit.grades import GRADE_NAMES

SPLIT_FOLDERS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Where a download holds the same knees twice, these are the copies that the paper used.
PAPER_COPIES = {"medicalexpert-i", "kneekl224"}
# auto_test holds other crops of the test knees.
IGNORED_FOLDERS = {"auto_test", "__macosx"}
_GRADE_FOLDER = re.compile(rf"(?:kl|grade)?[ _-]*([0-4])?[ _-]*({'|'.join(GRADE_NAMES)})?")
_OAI_NAME = re.compile(r"(\d{7})[LR]", re.IGNORECASE)


def grade_of(folder: str) -> int | None:
    """The grade that a name such as `3`, `0Normal`, `KL2`, `grade_3` or `Severe` stands for."""
    match = _GRADE_FOLDER.fullmatch(folder.strip().lower())
    if match is None or not any(match.groups()):
        return None
    by_name = GRADE_NAMES.index(match[2]) if match[2] else None
    if match[1] and by_name not in (None, int(match[1])):
        raise KneekitError(f"The folder '{folder}' says grade {match[1]}, but {match[2]} is grade {by_name}.")
    return int(match[1]) if match[1] else by_name


def _image_files(folder: Path) -> list[PurePosixPath]:
    files = []
    for parent, children, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        children[:] = [
            name
            for name in children
            if not name.startswith(".") and name.lower() not in IGNORED_FOLDERS and not _loops(here / name)
        ]
        below = PurePosixPath(here.relative_to(folder).as_posix())
        visible = (below / name for name in names if not name.startswith("."))
        files += [file for file in visible if file.suffix.lower() in IMAGE_SUFFIXES]
    return files


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(parent) for parent in folder.parents)


def _place(file: PurePosixPath) -> tuple[PurePosixPath, str | None, int] | None:
    """The root, split and grade that the folders above a file give it."""
    for folder in file.parents[:-1]:
        if (grade := grade_of(folder.name)) is not None:
            split = SPLIT_FOLDERS.get(folder.parent.name.lower())
            return (folder.parent.parent if split else folder.parent), split, grade
    return None


def _choose_root(folder: Path, roots: set[PurePosixPath]) -> PurePosixPath:
    choices = {root for root in roots if root.name.lower() in PAPER_COPIES} or roots
    if len(choices) > 1:
        listing = "".join(f"\n  {folder / root}" for root in sorted(choices))
        raise KneekitError(
            f"{folder} holds several sets of class folders, which may be the same knees twice. "
            f"Name one with --dataset:{listing}"
        )
    return next(iter(choices))


def list_images(folder: Path) -> tuple[Path, pd.DataFrame]:
    """The dataset's root, and a table of image (below that root), grade, patient and given split."""
    places = {file: _place(file) for file in _image_files(folder)}
    roots = {place[0] for place in places.values() if place}
    if not roots:
        raise KneekitError(
            f"No images in class folders (0 … 4, or 0Normal … 4Severe) were found under {folder}."
        )
    root = _choose_root(folder, roots)
    rows = []
    for file, place in places.items():
        if place and place[0] == root:
            patient = _OAI_NAME.fullmatch(file.stem)
            rows.append((str(file.relative_to(root)), place[2], patient[1] if patient else None, place[1]))
    table = pd.DataFrame(rows, columns=["image", "grade", "patient", "given_split"])
    # Beside class folders, a folder of images with another name is most likely a misspelt grade.
    class_parents = {(root / image).parent.parent for image in table["image"]}
    for file, place in places.items():
        if place is None and file.parent.parent in class_parents and file.parent not in class_parents:
            raise KneekitError(
                f"{folder / file.parent} lies among the class folders, but names no grade 0 … 4."
            )
    if table["given_split"].nunique() == 1:  # A lone Training/ folder is no split.
        table["given_split"] = None
    return folder / root, table.sort_values("image", ignore_index=True)
