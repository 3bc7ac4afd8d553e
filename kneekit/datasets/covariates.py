"""Further columns of the user's table: those that scores are split by, and a second reader's grades."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from kneekit.config.errors import KneekitError, option
from kneekit.datasets.ids import as_id
from kneekit.datasets.label_table import column_called, grades_in
from kneekit.datasets.layout import Layout
from kneekit.datasets.patients import names_people

MOST_SUBGROUPS = 30
MOST_NUMBERS = 6  # A column with more is cut into thirds.
NOT_GIVEN = "not given"
_LARGEST_MEASURE = 1000  # Larger numbers are ids or dates, which the ends of a third would give away.


@dataclass(frozen=True, eq=False)
class Covariates:
    """Each series is indexed by image."""

    subgroups: dict[str, pd.Series] = field(default_factory=dict)
    readers: dict[str, pd.Series] = field(default_factory=dict)


def _thirds(numbers: pd.Series) -> pd.Series:
    ends = np.unique(numbers.quantile([0, 1 / 3, 2 / 3, 1], interpolation="lower"))
    thirds = pd.cut(numbers, ends, include_lowest=True, labels=False)
    spans = numbers.groupby(thirds).agg(lambda some: f"{some.min():g} to {some.max():g}")
    return pd.Series(pd.Categorical(thirds.map(spans), spans.tolist()), numbers.index)


def _subgroups(layout: Layout, header: str) -> pd.Series:
    cells = layout.cells[header].set_axis(layout.table["image"])
    values = cells.map(as_id)  # So that "F" and "f ", or 1 and 1.0, are one group.
    numbers = pd.to_numeric(values.dropna().astype(str).str.replace(",", "."), errors="coerce").reindex(
        values.index
    )
    is_numeric, count = numbers.count() == values.count(), values.nunique()
    is_measure = is_numeric and count > MOST_NUMBERS and numbers.abs().max() < _LARGEST_MEASURE
    people = {layout.used_columns.get("image"), *(one.name for one in layout.evidence)}
    if header in people or (count > MOST_NUMBERS and names_people(header, values)):
        raise KneekitError(
            f"The column '{header}' names patients or images, and no such id is written to a report."
        )
    if is_measure:
        groups = _thirds(numbers)
    elif count > min(MOST_SUBGROUPS, len(values) / 3):
        raise KneekitError(
            f"The column '{header}' has {count:,} different values on {len(values):,} images, too many to score apart. "
            f"Add a column that puts them into at most {MOST_SUBGROUPS} groups."
        )
    else:
        groups = values.map(cells.groupby(values).agg(lambda spellings: spellings.mode()[0])).astype(
            "category"
        )
    return groups.cat.add_categories([NOT_GIVEN] * (NOT_GIVEN not in groups.cat.categories)).fillna(NOT_GIVEN)


def _second_grades(layout: Layout, header: str) -> pd.Series:
    if header == layout.used_columns.get("grade"):
        raise KneekitError(
            f"'{header}' holds the grades that are scored. Give {option('reader')} another reader's."
        )
    cells = layout.cells[header]
    grades = grades_in(cells)
    if len(bad := cells[grades.isna() & cells.map(as_id).notna()].sort_index()):
        raise KneekitError(
            f"{len(bad):,} cells of the column '{header}' are neither empty nor a grade from 0 to 4, "
            f"first on line {bad.index[0]}."
        )
    if grades.isna().all():
        raise KneekitError(f"The column '{header}' is empty.")
    return grades.set_axis(layout.table["image"]).dropna().astype(int)


def _headers(layout: Layout, names: Sequence[str] | str | None) -> list[str]:
    given = [names] if isinstance(names, str) else list(names or [])
    if given and layout.cells.empty:
        raise KneekitError(f"'{given[0]}' names a column, but the dataset has no table such as labels.csv.")
    # A header may hold commas itself.
    parts = (part for name in given for part in ([name] if name in layout.cells else name.split(",")))
    return [column_called(layout.cells, part.strip()) for part in parts if part.strip()]


def read_covariates(
    layout: Layout, by: Sequence[str] | str | None = None, reader: Sequence[str] | str | None = None
) -> Covariates:
    return Covariates(
        {header: _subgroups(layout, header) for header in _headers(layout, by)},
        {header: _second_grades(layout, header) for header in _headers(layout, reader)},
    )
