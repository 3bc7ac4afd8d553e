"""Who is who: the evidence in a table's columns and in the paths. DICOM's ids join it in the survey."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import pandas as pd

from kneekit.config.columns import choice
from kneekit.config.errors import KneekitError
from kneekit.datasets.ids import (
    USUAL_IMAGES,
    Repeats,
    as_id,
    link,
    of_the_person,
    path_ids,
    without_placeholders,
)
from kneekit.datasets.sheets import plain

OAI_NAME = r"(?:^|/)(\d{7})[LRlr]\.\w+$"
IN_PATHS = {"folder": "folder names", "name": "file names"}
# Headers only tip the balance, where the values alone could as well be ages as ids.
_OF_A_PERSON = re.compile(r"\b(?:pat|patient|subject|participant|person|mrn|pid)(?:id|no|nr|number)?\b")
_OF_AN_ID = re.compile(r"(?:\b(?:no|nr|number|code|case|name)|id)\b")
_OF_A_MEASURE = re.compile(
    r"\b(?:age|bmi|weight|height|width|size|score|womac|koos|pain|year|month|day|date|time|angle|jsw|x|y)s?\b"
)
_DITTO = {'"', "''", "〃", "same", "ditto", "idem"}
_NOT_AN_ID = re.compile(r"-?\d+[.,]\d+|\d{1,4}[./-]\d\d?[./-]\d{1,4}(?:[ t][\d:.]+)?")


@dataclass(frozen=True, eq=False)
class Evidence:
    source: str  # as a reader is told of it
    name: str  # as --columns takes it
    ids: pd.Series
    is_clear: bool
    is_named: bool = False  # by the user, or by a header that says whose id it is


def checked_id(written: str) -> str | None:
    if re.fullmatch(r"\d[.,]\d+e\+\d+", plain(written)):
        raise KneekitError("the spreadsheet has rounded the patient's number; format that column as text")
    return as_id(written)


def unmerged(cells: pd.Series) -> pd.Series:
    """A column's ids. Merged cells are saved as one id and then blanks, which get that id too."""
    in_order = cells.sort_index()
    above: Iterator[str] = itertools.accumulate(
        in_order, lambda before, cell: before if plain(cell) in _DITTO else cell
    )
    in_order = pd.Series(list(above), in_order.index, dtype=object)
    is_blank, ids = in_order == "", in_order.map(as_id)
    follows_itself = ((in_order == in_order.shift()) & ~is_blank).any()
    spans = (~is_blank).cumsum()
    if (
        is_blank.any()
        and not (is_blank.iloc[0] or follows_itself)
        and spans.value_counts().max() <= 2 * USUAL_IMAGES
    ):
        ids = ids.groupby(spans).transform("first")
    return of_the_person(ids.loc[cells.index].reset_index(drop=True))


def _words(header: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)).lower()


def names_people(header: str, ids: pd.Series) -> bool:
    """Whether a column is headed as an id, and has few images to a value."""
    words = _words(header)
    is_headed = _OF_A_PERSON.search(words) or _OF_AN_ID.search(words)
    return bool(is_headed and not _OF_A_MEASURE.search(words) and Repeats.of(ids).are_few_each)


def _of_column(header: str, cells: pd.Series) -> Evidence | None:
    ids = without_placeholders(unmerged(cells))
    words = _words(header)
    repeats, values = Repeats.of(ids), ids.dropna().astype(str)
    is_measure = bool(_OF_A_MEASURE.search(words)) or values.map(_NOT_AN_ID.fullmatch).notna().mean() > 0.5
    if _OF_A_PERSON.search(words) or _OF_AN_ID.search(words):
        cells.drop_duplicates().map(checked_id)
    if not repeats.could_be_people:
        return None
    if is_measure:  # A birth date or a weight is no id, but gives away that people recur.
        is_telling = repeats.are_regular or bool(re.search(r"birth|\bdob\b", words))
        return Evidence(f"the column '{header}'", header, ids, is_clear=False) if is_telling else None
    is_named = bool(_OF_A_PERSON.search(words))
    are_codes = values.str.contains(r"\d{5}|^\S*[^\W\d_]\S*\d\S*$").mean() > 0.9
    is_clear = repeats.are_few_each and (repeats.are_regular or are_codes or bool(_OF_AN_ID.search(words)))
    return Evidence(
        f"the column '{header}'", header, ids, is_clear or (is_named and repeats.are_few_each), is_named
    )


def of_paths(table: pd.DataFrame, class_folders: set[PurePosixPath]) -> list[Evidence]:
    if (by_oai := table["image"].str.extract(OAI_NAME)[0]).notna().all():
        return [Evidence(IN_PATHS["name"], "name", by_oai, is_clear=True, is_named=True)]
    found = {where: path_ids(table, where, class_folders) for where in IN_PATHS}
    evidence = [Evidence(IN_PATHS[where], where, *ids) for where, ids in found.items() if ids]
    return evidence + [Evidence(IN_PATHS["name"], "name", by_oai, is_clear=True)] * int(by_oai.notna().any())


def _chains(first: list[Evidence], more: Evidence) -> bool:
    """Whether `more` cuts across the others, and so would tie strangers into large groups."""
    sources = [one.ids for one in (*first, more)]
    widest = max(ids.value_counts().max() for ids in sources)
    return link(len(more.ids), sources).value_counts().max() > max(2 * widest, USUAL_IMAGES)


def _joins_more(found: list[Evidence], more: Evidence) -> bool:
    """Whether `more` keeps every group together and also joins some, as a person does her visits."""
    groups = link(len(more.ids), [one.ids for one in found])
    return (more.ids.groupby(groups).nunique() <= 1).all() and (groups.groupby(more.ids).nunique() > 1).any()


def weigh(
    given: list[Evidence], unused: pd.DataFrame, in_paths: list[Evidence]
) -> tuple[list[Evidence], list[str]]:
    """The evidence to group by, and a question for each piece that only the user can judge."""
    candidates = [*filter(None, (_of_column(header, unused[header]) for header in unused)), *in_paths]
    accepted, doubtful = list(given), [one for one in candidates if not one.is_clear]
    crossing: list[Evidence] = []
    for one in sorted((one for one in candidates if one.is_clear), key=lambda one: not one.is_named):
        (crossing if accepted and _chains(accepted, one) else accepted).append(one)
    repeating = [one for one in accepted if Repeats.of(one.ids).share > 0]
    if any(one.is_named for one in repeating):
        return accepted, []
    doubtful = [one for one in doubtful if not repeating or _joins_more(repeating, one)]
    if not (doubtful or crossing):
        return accepted, []
    listing = "".join(
        f"\n  {choice('patient', one.name)}    for {one.source}: {Repeats.of(one.ids)}"
        for one in (*doubtful, *crossing, *repeating)
    )
    question = f"Some values repeat as patients might, and it is not clear which, if any, names them. Choose:{listing}"
    return accepted, [f"{question}\n  {choice('patient', 'none')}    if nothing here does"]
