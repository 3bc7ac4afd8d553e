"""Tables that list images: which column holds what, and which file each row means."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pandas as pd

from kneekit.config.columns import choice
from kneekit.config.errors import KneekitError, unknown_name
from kneekit.datasets import sheets
from kneekit.datasets.folders import SPLIT_NAMES, grade_of
from kneekit.datasets.ids import as_id
from kneekit.datasets.patients import checked_id
from kneekit.datasets.sheets import SAVE_AS_UTF8, UNREADABLE, plain, read_sheet, squeezed


class ImageIndex:
    """Finds a file from the end of its path, in any case, with or without its extension and leading zeros."""

    def __init__(self, images: list[PurePosixPath]) -> None:
        self.exact = {str(image) for image in images}
        self.by_name = defaultdict(list)
        self.by_number: dict[str | None, list[PurePosixPath]] = defaultdict(list)
        for image in images:
            for name in {image.name, image.stem}:
                self.by_name[plain(name)].append(image)
            if image.stem.isdecimal():
                for number in {as_id(image.stem), f"{as_id(image.stem)}{image.suffix.lower()}"}:
                    self.by_number[number].append(image)

    def matches(self, written: str) -> list[str]:
        path = PurePosixPath(written.replace("\\", "/"))
        if str(path) in self.exact:
            return [str(path)]
        folders = [as_id(part) for part in reversed(path.parent.parts)]
        named = (
            self.by_name.get(plain(path.name))
            or self.by_number.get(as_id(path.name))
            or self.by_number.get(f"{as_id(path.stem)}{path.suffix.lower()}", [])
        )
        return [
            str(image)
            for image in named
            if all(as_id(a) == b for a, b in zip(reversed(image.parent.parts), folders, strict=False))
        ]

    def find(self, written: str) -> str:
        if len(matches := self.matches(written)) == 1:
            return matches[0]
        problem = f"could be {' or '.join(matches[:3])}" if matches else "is not in the table's folder"
        cure = f"; {SAVE_AS_UTF8}" * (UNREADABLE in written)
        raise KneekitError(f"the image '{written}' {problem}{cure}")


USUAL_HEADERS = {
    "image": ("image", "imagepath", "imagename", "file", "filename", "path", "filepath", "imagefile"),
    "grade": ("grade", "kl", "klgrade", "label"),
    "patient": ("patient", "patientid", "subject", "subjectid"),
    "split": ("split", "set"),
}
# What --columns takes in place of a header.
KEYWORDS = {
    "image": (),
    "grade": ("folders",),
    "patient": ("folder", "name", "none"),
    "split": ("folders", "none"),
}
_LIKE_A_GRADE = re.compile(r"(?<![a-z])k[-/&]?l(?![a-z])|kellgren|grade|label", re.IGNORECASE)
_LIKE_A_SPLIT = re.compile(
    r"fold(?!er)|split|partition|subset|hold.?out|(?<![a-z])(?:is)?(?:test|train)(?![a-z])", re.IGNORECASE
)
_OTHER_SPLITS = {"dev", "development", "derivation", "tuning", "holdout", "hold-out", "external", "eval"}
_LISTED_FAULTS = 20


@dataclass(frozen=True, eq=False)
class LabelTable:
    table: pd.DataFrame  # image, grade, patient, given_split; None where no column gives them
    cells: pd.DataFrame  # the same rows as they were written, indexed by line
    used: dict[str, str]  # role: header
    questions: list[str]


def _is_called(header: str, name: str) -> bool:
    if UNREADABLE in header:
        return bool(re.fullmatch(re.escape(plain(header)).replace(UNREADABLE, "."), plain(name)))
    return squeezed(header) == squeezed(name)


def column_called(
    cells: pd.DataFrame, name: str, kind: str = "column", keywords: tuple[str, ...] = ()
) -> str:
    """The header that the user means, or "" for a keyword."""
    found = [name] if name in cells else [header for header in cells if _is_called(header, name)]
    if len(found) > 1:
        raise KneekitError(f"Several columns could be '{name}': {found}.")
    if not found and name.lower() not in keywords:
        raise unknown_name(kind, name, [*cells, *keywords])
    return next(iter(found), "")


def grades_in(cells: pd.Series) -> pd.Series:
    def grade(cell: str) -> int | None:
        try:
            return grade_of(plain(cell))
        except KneekitError:
            return None

    return cells.map({cell: grade(cell) for cell in cells.unique()})


def _candidates(cells: pd.DataFrame, role: str) -> list[str]:
    """The headers that could hold `role`, the likeliest first."""
    usual = [
        header for header in cells if squeezed(re.sub(r" \(column \d+\)$", "", header)) in USUAL_HEADERS[role]
    ]
    usual.sort(key=lambda header: squeezed(header) != role)
    others = [header for header in cells if header not in usual]
    if role == "grade":
        alike = [
            header for header in others if _LIKE_A_GRADE.search(header) and "quality" not in plain(header)
        ]
        valid = [header for header in usual + alike if grades_in(cells[header]).notna().mean() > 0.5]
        return valid or usual
    if role == "split":
        return usual + [
            header for header in others if cells[header].map(plain).isin(SPLIT_NAMES).mean() > 0.05
        ]
    exact = [header for header in usual if squeezed(header) == role]
    return exact or usual


def _assign(cells: pd.DataFrame, columns: dict[str, str], path: Path) -> tuple[dict[str, str], list[str]]:
    used = {
        role: header
        for role, name in columns.items()
        if (header := column_called(cells, name, f"column for '{role}':", KEYWORDS[role]))
    }
    questions = []
    for role in [role for role in USUAL_HEADERS if role not in columns]:
        free = cells.drop(columns=list(used.values()))
        if found := _candidates(free, role):
            used[role] = found[0]
            meaning = grades_in if role == "grade" else lambda column: column.map(plain)
            if any(not meaning(cells[other]).equals(meaning(cells[found[0]])) for other in found[1:]):
                options = " or ".join(choice(role, header) for header in found)
                questions.append(
                    f"{path} has several columns that could be '{role}', and they differ. Choose {options}."
                )
        elif role == "split":
            questions += [
                f"The column '{header}' of {path} may be a split, but does not say train, val and test. Write those "
                f"into it, or let the kit deal its own with {choice('split', 'none')}."
                for header in free
                if 1 < free[header].nunique() <= 20
                and (_LIKE_A_SPLIT.search(header) or _OTHER_SPLITS & {*map(plain, free[header].unique())})
            ]
    return used, questions


def _label(cells: dict[str, str]) -> tuple[int | None, str | None, str | None]:
    grade = None
    if "grade" in cells and (grade := grade_of(plain(cells["grade"]))) is None:
        raise KneekitError(f"the grade '{cells['grade']}' is not one of 0 … 4")
    if (split := plain(cells.get("split", ""))) and split not in SPLIT_NAMES:
        raise KneekitError(f"the split '{cells['split']}' is not train, val or test")
    return grade, checked_id(cells.get("patient", "")), SPLIT_NAMES.get(split)


def read_label_table(path: Path, index: ImageIndex, columns: dict[str, str]) -> LabelTable:
    image_headers = [columns["image"]] if "image" in columns else USUAL_HEADERS["image"]
    cells = read_sheet(
        path,
        lambda row: any(_is_called(cell, name) for cell in row for name in image_headers),
        f"a column '{image_headers[0]}'; name the column of images with {choice('image', 'NAME')}",
    )
    used, questions = _assign(cells, columns, path)
    labels: dict[str, tuple[int | None, str | None, str | None]] = {}
    lines: dict[str, int] = {}
    faults = []
    for line, row in zip(cells.index, cells[list(used.values())].to_numpy(), strict=True):
        try:
            if any(row):
                written = dict(zip(used, row, strict=True))
                image, label = index.find(written["image"]), _label(written)
                if labels.setdefault(image, label) != label:
                    raise KneekitError(f"'{image}' was listed before with another grade, patient or split")
                lines.setdefault(image, line)
        except KneekitError as error:
            faults.append(f"  line {line}: {error}")
    if len(faults) > _LISTED_FAULTS:
        faults[_LISTED_FAULTS:] = [f"  … and {len(faults) - _LISTED_FAULTS:,} more lines"]
    if faults or not labels:
        raise KneekitError(
            "\n".join([f"{path} cannot be used:", *(faults or ["  it lists no images"]), *questions])
        )
    images = sorted(labels)
    table = pd.DataFrame(
        [(image, *labels[image]) for image in images], columns=["image", "grade", "patient", "given_split"]
    )
    return LabelTable(table, cells.loc[[lines[image] for image in images]], used, questions)


_LISTS = (".txt", ".json", ".jsonl")
_MOST_FILES = 20
_FIRST_BYTES = 100_000
_FEWEST_NAMES = 10
_OUR_GRADES = b"image,grade,p0"  # How the output of `kneekit grade` begins.


def _lists_images(path: Path, index: ImageIndex) -> bool:
    with path.open("rb") as file:
        start = file.read(_FIRST_BYTES)
    if path.suffix.lower() in _LISTS:
        words = set(re.findall(r"[^\s\"',;]+", start.decode(errors="replace")))
        return sum(not word.isdecimal() and len(index.matches(word)) == 1 for word in words) >= _FEWEST_NAMES
    with suppress(KneekitError):
        cells = sheets.read_sheet(path, lambda row: any(map(index.matches, filter(None, row))), "images")
        named = (cells[column].head(50).map(index.matches).map(len) == 1 for column in cells)
        return not start.startswith(_OUR_GRADES) and any(found.mean() > 0.5 for found in named)
    return False


def unread_lists(
    folder: Path, files: list[PurePosixPath], images: list[PurePosixPath], way_out: str
) -> list[str]:
    """A question if there are any."""
    others = [
        file
        for file in files
        if file.suffix.lower() in (*sheets.SUFFIXES, *_LISTS) and file.stem.lower() != "labels"
    ]
    nearest = sorted(others, key=lambda file: len(file.parts))[:_MOST_FILES]
    index = ImageIndex(images if nearest else [])
    found = [str(folder / file) for file in nearest if _lists_images(folder / file, index)]
    return [
        f"The images are also listed in {', '.join(found)}, which may give their grades, patients or split, and would "
        f"not be read. Put all of that into one table called labels.csv, or {way_out}."
    ] * bool(found)
