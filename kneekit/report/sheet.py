"""The tables and figures of one page, kept as it is drawn so that they can also be saved as files."""

import numbers
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneekit.config.errors import KneekitError
from kneekit.config.files import check_replaceable, inert_text, write_table
from kneekit.report.figures import VECTOR_FORMATS, Picture, is_a_saved_figure
from kneekit.stats.measures import MEASURES, Estimate, title

COLUMNS = ["table", "of", "row", "column", "measure", "value", "low", "high"]
_UNIT = re.compile(", (%|points)")  # The file holds fractions.
_ROWS = {"macro_avg": "mean of the grades", "weighted_avg": "mean, weighted by images"}


def _parts(label: Any) -> list[str]:
    return [str(part) for part in (label if isinstance(label, tuple) else [label])]


def _cell(column: Any, value: Any) -> Estimate | str:
    """A number in a measure's column is written as that measure."""
    measure, *rest = _parts(column)
    if isinstance(value, numbers.Real) and measure in MEASURES:
        return Estimate(measure, float(value), digits=2 if rest and measure == "accuracy" else None)
    return value if isinstance(value, Estimate) else "–" if pd.isna(value) else str(value)


@dataclass
class Sheet:
    figures: list[tuple[str, Picture]] = field(default_factory=list)
    _numbers: list[tuple[Any, ...]] = field(default_factory=list)

    def table(self, name: str, of: str, frame: pd.DataFrame) -> dict[str, Any]:
        """What the template draws: headings, and for each row its labels and cells."""
        headings = [": ".join(map(title, _parts(column))) for column in frame.columns]
        rows = []
        for label, values in zip(frame.index, frame.to_numpy(object), strict=True):
            labels = [_ROWS.get(part, part) for part in _parts(label)]
            cells = list(zip(headings, map(_cell, frame.columns, values), strict=True))
            rows.append((labels, cells))
            self._numbers += [
                (
                    name,
                    of,
                    ": ".join(labels),
                    _UNIT.sub("", heading),
                    cell.measure,
                    cell.value,
                    cell.low,
                    cell.high,
                )
                for heading, cell in cells
                if isinstance(cell, Estimate) and not np.isnan(cell.value)
            ]
        return {"corner": [name or "" for name in frame.index.names], "headings": headings, "rows": rows}

    def counts(self, name: str, of: str, counts: np.ndarray) -> np.ndarray:
        self._numbers += [
            (name, of, f"true {true}", f"predicted {said}", "images", count, np.nan, np.nan)
            for (true, said), count in np.ndenumerate(counts)
        ]
        return counts

    def figure(self, name: str, picture: Picture) -> Picture:
        self.figures.append((f"{len(self.figures) + 1:02}-{name}", picture))
        return picture

    def _files(self, folder: Path) -> Iterator[tuple[Path, Picture]]:
        return ((folder / f"{name}.{kind}", one) for name, one in self.figures for kind in VECTOR_FORMATS)

    def save(self, csv: Path | None, figures: Path | None) -> None:
        files = list(self._files(figures)) if figures else []
        for path, _ in files:
            if path.exists() and not is_a_saved_figure(path):
                raise KneekitError(f"{path} exists, and kneekit did not write it. Choose another folder.")
        for path, picture in files:
            picture.save(path)
        if csv:
            table = pd.DataFrame(self._numbers, columns=COLUMNS)
            write_table(csv, table.assign(**{name: table[name].map(inert_text) for name in COLUMNS[:4]}))


def check_outputs(page: Path, csv: Path | None, figures: Path | None, command: str) -> None:
    if csv and csv.resolve() == page.resolve():
        raise KneekitError(f"The table and the page cannot both be {csv}.")
    if figures and figures.exists() and not figures.is_dir():
        raise KneekitError(f"{figures} is a file, and the figures need a folder.")
    check_replaceable(csv, ",".join(COLUMNS), command)
