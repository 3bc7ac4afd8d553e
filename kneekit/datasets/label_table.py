"""A dataset described by a labels.csv, as spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import pandas as pd

from kneekit.datasets.listing import SPLIT_NAMES, grade_of
from kneekit.errors import KneekitError

MAX_BYTES = 100_000_000
_COLUMNS = {
    **dict.fromkeys(["image", "imagepath", "imagename", "file", "filename", "path"], "image"),
    **dict.fromkeys(["grade", "kl", "klgrade", "label"], "grade"),
    **dict.fromkeys(["patient", "patientid", "subject", "subjectid"], "patient"),
    **dict.fromkeys(["split", "set"], "split"),
}
_UNKNOWN_PATIENT = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _header(row: list[str], table: Path) -> dict[str, int]:
    """Where each known column is, or nothing if this row is not the header."""
    names = [re.sub(r"[\W_]", "", _plain(cell)) for cell in row]
    if not {"image", "grade"} <= {_COLUMNS.get(name) for name in names}:
        return {}
    header = {}
    for column in set(_COLUMNS.values()):
        found = [at for at, name in enumerate(names) if name == column]
        found = found or [at for at, name in enumerate(names) if _COLUMNS.get(name) == column]
        if len(found) > 1:
            raise KneekitError(
                f"{table} has several columns that could be '{column}': {[row[at] for at in found]}."
            )
        if found:
            header[column] = found[0]
    return header


def _records(table: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number and cells, below the first line that names an image and a grade column."""
    if table.stat().st_size > MAX_BYTES:
        raise KneekitError(f"{table} is over the limit of {MAX_BYTES:,} bytes.")
    try:
        text = table.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for header_row in reader:
                if header := _header(header_row, table):
                    for row in reader:
                        cells = {name: "".join(row[at : at + 1]).strip() for name, at in header.items()}
                        if any(cells.values()) and row != header_row:
                            yield reader.line_num, cells
                    return
    except (UnicodeDecodeError, csv.Error) as error:
        raise KneekitError(f"{table} is not a UTF-8 CSV file. Save it as 'CSV UTF-8'. ({error})") from error
    raise KneekitError(f"{table} has no header line with the columns 'image' and 'grade'.")


class _ImageIndex:
    """Finds a file from the end of its path, with or without its extension, in any case."""

    def __init__(self, images: list[PurePosixPath]) -> None:
        self.exact = {str(image) for image in images}
        self.by_name = defaultdict(list)
        for image in images:
            for name in {image.name, image.stem}:
                self.by_name[_plain(name)].append(image)

    def find(self, written: str) -> str:
        path = PurePosixPath(written.replace("\\", "/"))
        if str(path) in self.exact:
            return str(path)
        folders = [_plain(part) for part in reversed(path.parent.parts)]
        matches = [
            str(image)
            for image in self.by_name.get(_plain(path.name), [])
            if all(_plain(a) == b for a, b in zip(reversed(image.parent.parts), folders, strict=False))
        ]
        if len(matches) != 1:
            problem = f"could be {' or '.join(matches[:3])}" if matches else "is not in the table's folder"
            raise KneekitError(f"the image '{written}' {problem}")
        return matches[0]


def _patient(written: str) -> str | None:
    if re.fullmatch(r"\d[.,]\d+e\+\d+", patient := _plain(written)):
        raise KneekitError("the spreadsheet has rounded the patient's number; format that column as text")
    # Spreadsheets drop leading zeros and add ".0", in some rows and not in others.
    return None if patient in _UNKNOWN_PATIENT else re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", patient)


def _label(cells: dict[str, str]) -> tuple[int, str | None, str | None]:
    if (grade := grade_of(_plain(cells["grade"]))) is None:
        raise KneekitError(f"the grade '{cells['grade']}' is not one of 0 … 4")
    if (split := _plain(cells.get("split", ""))) and split not in SPLIT_NAMES:
        raise KneekitError(f"the split '{cells['split']}' is not train, val or test")
    return grade, _patient(cells.get("patient", "")), SPLIT_NAMES.get(split)


def read_label_table(table: Path, images: list[PurePosixPath]) -> pd.DataFrame:
    """The table of image, grade, patient and given_split. `images` are the files below the table's folder."""
    index, faults = _ImageIndex(images), []
    labels: dict[str, tuple[int, str | None, str | None]] = {}
    for line, cells in _records(table):
        try:
            image, label = index.find(cells["image"]), _label(cells)
            if labels.setdefault(image, label) != label:
                raise KneekitError(f"'{image}' was listed before with another grade, patient or split")
        except KneekitError as error:
            faults.append(f"  line {line}: {error}")
    if faults or not labels:
        raise KneekitError("\n".join([f"{table} cannot be used:", *(faults or ["  it lists no images"])]))
    rows = [(image, *label) for image, label in sorted(labels.items())]
    return pd.DataFrame(rows, columns=["image", "grade", "patient", "given_split"])
