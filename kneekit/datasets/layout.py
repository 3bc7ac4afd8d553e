"""From a folder to a table of images: by its table of labels, its class folders, or both."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import pandas as pd

from kneekit.config.columns import choice
from kneekit.config.errors import KneekitError, option
from kneekit.config.files import inert_path
from kneekit.datasets import patients, sheets
from kneekit.datasets.folders import (
    class_folders_of,
    files_below,
    folder_splits,
    grade_of,
    is_document,
    name_splits,
    read_class_folders,
)
from kneekit.datasets.label_table import KEYWORDS, ImageIndex, LabelTable, read_label_table, unread_lists
from kneekit.datasets.patients import Evidence


@dataclass(eq=False)
class Layout:
    root: Path
    table: pd.DataFrame  # image, grade, patient, given_split
    ungraded: list[str]  # other files below the root, which nothing gives a grade
    evidence: list[Evidence] = field(default_factory=list)  # of who is who
    used_columns: dict[str, str] = field(default_factory=dict)  # role: header
    unused_columns: list[str] = field(default_factory=list)
    # What only the user can settle. Meanwhile the table holds the likeliest reading.
    questions: list[str] = field(default_factory=list)
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)  # The table's rows as written, by line.


def _below(root: PurePosixPath, images: list[PurePosixPath]) -> list[PurePosixPath]:
    return (
        [image.relative_to(root) for image in images if image.is_relative_to(root)] if root.parts else images
    )


def _reconcile(layout: Layout, role: str, by_folders: pd.Series, columns: dict[str, str]) -> None:
    """Fill in from the folders what the table leaves open. Where the two differ, the user decides."""
    column, header = "given_split" if role == "split" else role, layout.used_columns.get(role)
    written = layout.table[column]
    if role in columns:
        if header is None and columns[role].lower() == "folders":
            if by_folders.isna().all():
                raise KneekitError(
                    f"{choice(role, 'folders')} was given, but no folder in {layout.root} names a {role}."
                )
            layout.table[column] = by_folders
        return
    differ = written.notna() & by_folders.notna() & (written != by_folders)
    if differ.any():
        at = differ.idxmax()
        layout.questions.append(
            f"The column '{header}' and the folders give {differ.sum():,} of {len(differ):,} images different {role}s: "
            f"{layout.table['image'][at]} is {written[at]} in the table. Choose {choice(role, str(header))} or "
            f"{choice(role, 'folders')}."
        )
    if written.isna().any() and by_folders.notna().any():
        layout.table[column] = written.astype(object).where(written.notna(), by_folders)


def _with_sheet(
    sheet: Path, images: list[PurePosixPath], columns: dict[str, str]
) -> tuple[Layout, LabelTable]:
    labels = read_label_table(sheet, ImageIndex(images), columns)
    table = labels.table
    unused = [header for header in labels.cells if header not in labels.used.values()]
    ungraded = sorted(set(map(str, images)) - set(table["image"]))
    layout = Layout(sheet.parent, table, ungraded, [], labels.used, unused, labels.questions, labels.cells)
    classes = class_folders_of(table["image"])
    _reconcile(layout, "grade", pd.Series([folder and grade_of(folder.name) for folder in classes]), columns)
    if table["grade"].isna().any():
        raise KneekitError(
            f"{sheet} has no header line with a column 'grade', and not every image is in a class folder. Its "
            f"columns are {list(labels.cells)}; name one with {choice('grade', 'NAME')}."
        )
    table["grade"] = table["grade"].astype(int)
    _reconcile(layout, "split", folder_splits(table["image"]), columns)
    return layout, labels


def _find_patients(layout: Layout, labels: LabelTable | None, chosen: str | None) -> None:
    given, table = [], layout.table
    if labels and (header := labels.used.get("patient")):
        given = [
            Evidence(f"the column '{header}'", header, patients.unmerged(labels.cells[header]), True, True)
        ]
    elif chosen and chosen.lower() == "none":
        return
    in_paths = patients.of_paths(table, set(filter(None, class_folders_of(table["image"]))))
    if chosen and not given:
        layout.evidence = [one for one in in_paths if one.name == chosen.lower()]
        if not layout.evidence:
            raise KneekitError(
                f"{choice('patient', chosen)} was given, but no part of those repeats as patients do."
            )
        return
    # Once the user has named the column, no other is a candidate.
    unused = labels.cells[layout.unused_columns] if labels and not chosen else pd.DataFrame()
    layout.evidence, questions = patients.weigh(given, unused, in_paths)
    layout.questions += [] if chosen else questions
    linked = {one.name for one in layout.evidence if one.name not in patients.IN_PATHS}
    layout.unused_columns = [header for header in layout.unused_columns if header not in linked]


def _find_sheet(source: Path, files: list[PurePosixPath]) -> Path | None:
    if source.is_file():
        return source
    tables = [
        source / file
        for file in files
        if file.stem.lower() == "labels" and file.suffix.lower() in sheets.SUFFIXES
    ]
    # A workbook often lies beside the CSV file that was saved from it.
    tables = [table for table in tables if table.suffix.lower() == ".csv"] or tables
    if len(tables) > 1:
        raise KneekitError(
            "\n  ".join([f"{source} holds several tables. Name the one that you mean:", *map(str, tables)])
        )
    return next(iter(tables), None)


def _by_folders(source: Path, files: list[PurePosixPath], columns: dict[str, str]) -> Layout:
    images = [file for file in files if not is_document(file)]
    way_out = f"go by the class folders alone with {choice('grade', 'folders')}"
    questions = [] if "grade" in columns else unread_lists(source, files, images, way_out)
    try:
        for role, name in columns.items():
            if name.lower() not in KEYWORDS[role]:
                raise KneekitError(
                    f"{choice(role, name)} names a column, but {source} has no labels.csv or labels.xlsx."
                )
        root, table = read_class_folders(source, images, pooled="grade" in columns)
    except KneekitError as error:
        raise KneekitError("\n".join([str(error), *questions])) from None
    ungraded = sorted(set(map(str, _below(root, images))) - set(table["image"]))
    return Layout(source / root, table, ungraded, questions=questions)


def list_images(source: Path, columns: dict[str, str] | None = None) -> Layout:
    """`source` is a folder, or a table of labels in the folder of its images."""
    columns, labels = columns or {}, None
    folder = source.parent if source.is_file() else source
    files = files_below(folder)
    if sheet := _find_sheet(source, files):
        root = PurePosixPath(sheet.parent.relative_to(folder).as_posix())
        layout, labels = _with_sheet(
            sheet, _below(root, [file for file in files if not is_document(file)]), columns
        )
    else:
        layout = _by_folders(source, files, columns)
    table, wanted = layout.table, columns.get("split", "").lower()
    if wanted == "none" and "split" not in layout.used_columns:
        table["given_split"] = None
    elif table["given_split"].isna().all():
        if wanted == "folders":
            raise KneekitError(
                f"{choice('split', 'folders')} was given, but no folder is called train, val or test."
            )
        table["given_split"] = name_splits(table["image"])
    unsplit = table["given_split"].isna()
    if unsplit.any() and not unsplit.all():
        layout.questions.append(
            f"In {source}, some images are in a split and {unsplit.sum():,} are not, such as "
            f"{table['image'][unsplit].iloc[0]}. Give every image a split, or none with {choice('split', 'none')}."
        )
    if table["given_split"].nunique() == 1:  # A lone Training/ folder is no split.
        table["given_split"] = None
    _find_patients(layout, labels, columns.get("patient"))
    if sheet and sheet != source and (unsplit.all() or not layout.evidence):
        way_out = f"read that table alone with {option('dataset', str(sheet))}"
        layout.questions += unread_lists(
            folder, files, [file for file in files if not is_document(file)], way_out
        )
    named = table["patient"].astype(object)
    table["patient"] = named.where(named.notna(), table["image"].str.extract(patients.OAI_NAME)[0])
    table["image"] = table["image"].map(inert_path)
    return layout
