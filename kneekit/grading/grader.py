"""From files to a table with a row for each knee."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kneekit.config.errors import KneekitError
from kneekit.config.files import check_replaceable, inert_path, inert_text, write_table
from kneekit.config.grades import PROBABILITY_COLUMNS
from kneekit.datasets.finder import Knee, search
from kneekit.datasets.folders import files_below, is_document
from kneekit.datasets.images import UnreadableError, checked_image, read_image
from kneekit.datasets.parallel import progress, try_files
from kneekit.grading.shipped import ShippedGrader
from kneekit.grading.sights import REFUSED, Sight

if TYPE_CHECKING:
    from kneekit.grading.of_a_run import RunGrader
    from kneekit.runs.folder import RunFolder

Paths = Iterable[Path | str] | Path | str
_ANSWER = ["image", "grade", *PROBABILITY_COLUMNS, "note"]
COLUMNS = [*_ANSWER, "knee", "x", "y", "width", "model"]
MOST_ON_A_PAGE = 5000
_CHUNK = 64  # Files in memory at once.


@dataclass
class Film:
    path: Path
    sights: list[Sight]
    sketch: Any = None


class Grader:
    """The shipped grader, or a run's preferred model. Keep one to grade repeatedly without loading again."""

    def __init__(self, run: "RunFolder | Path | str | None" = None) -> None:
        self.judge: ShippedGrader | RunGrader
        if run is None:
            self.judge = ShippedGrader()
        else:
            from kneekit.grading import of_a_run

            if not isinstance(run, of_a_run.RunFolder | os.PathLike | str):
                raise KneekitError("Give the run first, and then the images.")
            self.judge = of_a_run.RunGrader(run)

    def __repr__(self) -> str:
        return f"Grader: {self.judge.title}"

    @property
    def view_shape(self) -> tuple[int, int]:
        return self.judge.view_shape

    def frame(self, image: np.ndarray, knee: Knee) -> np.ndarray:
        """One knee of an 8-bit grey image, as the networks are shown it."""
        return self.judge.frame(checked_image(image), knee)

    def predict(self, views: np.ndarray) -> np.ndarray:
        """Probabilities for what `frame` makes, or any 8-bit images of that size. Nothing is turned away."""
        views, shape = np.asarray(views), self.judge.view_shape
        if views.shape[1:] != shape or views.dtype != np.uint8 or not len(views):
            raise KneekitError(
                f"Give 8-bit images of the shape (n, {shape[0]}, {shape[1]}); got {views.dtype} {views.shape}."
            )
        return self.judge.answer(views)[0]

    def _answer(self, sights: list[Sight]) -> None:
        views = np.stack([sight.view for sight in sights if sight.view is not None])
        answers = zip(sights, views, *self.judge.answer(views), strict=True)
        for sight, view, probabilities, grade, is_strange in answers:
            sight.answer = probabilities, int(grade)
            if (is_strange or view.min() == view.max()) and not sight.is_refused:
                sight.note = REFUSED + self.judge.unfamiliar

    def _sights(self, image: np.ndarray, only_one: bool) -> list[Sight]:
        findings = search(image)
        sights = self.judge.sights(image, findings)
        if not only_one:
            return sights
        sight = sights[-1 if self.judge.side == "right" else 0]
        return [
            replace(sight, view=self.judge.only_view(image, findings), of_several=len(findings.knees) > 1)
        ]

    def films(
        self,
        paths: list[Path],
        sketch: Callable[[np.ndarray], Any] = lambda image: None,
        only_one: bool = False,
    ) -> Iterator[list[Film]]:
        """The graded files, some at a time. `sketch` makes what is kept of each image.

        With `only_one`, each has one sight, and the networks answer even if that is turned away.
        """

        def look(path: Path) -> Film:
            image = read_image(path)
            return Film(path, self._sights(image, only_one), sketch(image))

        with progress(None, "Grading", len(paths)) as bar:
            for at in range(0, len(paths), _CHUNK):
                some = paths[at : at + _CHUNK]
                films = [
                    Film(path, [Sight(note=f"unreadable: {one.reason}")])
                    if isinstance(one, UnreadableError)
                    else one
                    for path, one in zip(some, try_files(look, some), strict=True)
                ]
                if seen := [sight for film in films for sight in film.sights if sight.view is not None]:
                    self._answer(seen)
                yield films
                bar.update(len(some))

    def _rows(self, film: Film) -> Iterator[dict[str, Any]]:
        for sight in film.sights:
            row: dict[str, Any] = {"image": inert_path(film.path.as_posix()), "grade": sight.grade}
            if sight.answer and not sight.is_refused:
                row |= zip(PROBABILITY_COLUMNS, sight.answer[0], strict=True)
            if knee := sight.knee:
                row |= {
                    "knee": sight.number,
                    "x": round(knee.x),
                    "y": round(knee.y),
                    "width": round(knee.width),
                }
            note = "; ".join(filter(None, [sight.note, self.judge.caveat]))
            yield row | {"note": note, "model": inert_text(self.judge.name)}

    def table(self, films: Iterable[Film]) -> pd.DataFrame:
        whole = dict.fromkeys(["grade", "knee", "x", "y", "width"], "Int64")
        table = pd.DataFrame([row for film in films for row in self._rows(film)], columns=COLUMNS)
        return table.astype(whole | dict.fromkeys(PROBABILITY_COLUMNS, float))

    def grade(self, files: Paths) -> pd.DataFrame:
        """A row for each knee, in order. What cannot be graded has no grade, and a note that says why."""
        return self.table(film for films in self.films(_expand(files)) for film in films)


def is_run(path: Path) -> bool:
    """A run that has lost its run.json is still no folder of images."""
    return (path / "run.json").exists() or all(
        (path / part).exists() for part in ("split.csv", "predictions")
    )


def _expand(paths: Paths) -> list[Path]:
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not all(isinstance(one, os.PathLike | str) for one in given):
        raise KneekitError("Name the files or folders to grade. A run, if you have one, comes before them.")
    files = []
    for path in map(Path, given):
        if not path.is_dir():
            files.append(path)
        elif run := next(filter(is_run, [path, *(one.parent for one in path.glob("*/run.json"))]), None):
            raise KneekitError(f"{run} is a run. Give one run first, and then the images to grade.")
        else:
            files += [path / file for file in files_below(path) if not is_document(file)]
    if not files:
        raise KneekitError("There are no images there to grade.")
    return files


def grade(
    run: "RunFolder | Paths | None" = None,
    paths: Paths | None = None,
    csv: Path | str | None = None,
    html: Path | str | None = None,
) -> pd.DataFrame:
    """Grade images and folders of images: `grade(paths)` with the shipped grader, or `grade(run, paths)`."""
    source, images = (None, run) if paths is None else (run, paths)
    grader, files = Grader(source), _expand(images)  # type: ignore[arg-type]
    csv, html = (Path(path) if path else None for path in (csv, html))
    if csv and html and csv.resolve() == html.resolve():
        raise KneekitError(f"The table and the page cannot both be {csv}.")
    check_replaceable(csv, ",".join(_ANSWER), "kneekit grade")
    if not html:
        table = grader.grade(files)
    elif len(files) > MOST_ON_A_PAGE:
        raise KneekitError(f"A page holds at most {MOST_ON_A_PAGE:,} images, and these are {len(files):,}.")
    else:
        from kneekit.grading.page import grade_onto_page

        table = grade_onto_page(grader, files, html)
    if csv:
        write_table(csv, table)
    return table


def tally(table: pd.DataFrame) -> str:
    """What a table of grades holds, in a sentence."""

    def counted(count: int, thing: str) -> str:
        return f"{count:,} {thing}{'s' * (count != 1)}"

    is_graded, images = table["grade"].notna(), int((table["knee"].fillna(1) == 1).sum())
    refused = counted(int((~is_graded & table["knee"].notna()).sum()), "knee")
    empty = counted(int((~is_graded & table["knee"].isna()).sum()), "image")
    graded = counted(int(is_graded.sum()), "knee")
    return f"{counted(images, 'image')}: {graded} graded; {refused} and {empty} turned away."
