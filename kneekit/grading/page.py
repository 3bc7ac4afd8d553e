"""The page of grades: every film with its boxes, and each knee as the networks saw it."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from kneekit.config.grades import GRADE_LABELS
from kneekit.datasets.pixels import under_heat
from kneekit.grading.grader import Film, Grader, tally
from kneekit.report.html import check_page_replaceable, write_page

FILM_SIDE = 480


def _jpeg(image: np.ndarray) -> str:
    colours = image[..., ::-1] if image.ndim == 3 else image
    return base64.b64encode(
        cv2.imencode(".jpg", colours, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    ).decode()


def _sketch(image: np.ndarray) -> dict[str, Any]:
    scale = min(FILM_SIDE / max(image.shape), 1)
    size = [max(round(scale * side), 1) for side in image.shape[::-1]]
    return {"shape": image.shape, "jpeg": _jpeg(cv2.resize(image, size, interpolation=cv2.INTER_AREA))}


def _cards(grader: Grader, films: list[Film]) -> Iterator[dict[str, Any]]:
    graded = [sight for film in films for sight in film.sights if sight.grade is not None]
    views, grades = np.array([one.view for one in graded]), np.array([one.grade for one in graded])
    pictures = {
        id(sight): _jpeg(view if heat is None else np.hstack([np.dstack([view] * 3), under_heat(view, heat)]))
        for sight, view, heat in zip(
            graded, views, grader.judge.heat(views, grades) if graded else [], strict=True
        )
    }
    for film in films:
        for sight in film.sights:
            sight.view = None  # Its JPEG is a tenth of the size.
        yield {"film": film, "pictures": [pictures.get(id(sight)) for sight in film.sights]}


def grade_onto_page(grader: Grader, files: list[Path], path: Path) -> pd.DataFrame:
    check_page_replaceable("grades", path, "kneekit grade")
    cards = [card for films in grader.films(files, _sketch) for card in _cards(grader, films)]
    table = grader.table(card["film"] for card in cards)
    sights = [sight for card in cards for sight in card["film"].sights]
    outcomes = [
        sight.note if sight.grade is None else f"grade {GRADE_LABELS[sight.grade]}" for sight in sights
    ]
    counts = pd.Series(outcomes).value_counts().sort_index()
    write_page(
        "grades",
        path,
        cards=cards,
        judge=grader.judge,
        tally=tally(table),
        counts=counts,
        labels=GRADE_LABELS,
    )
    return table
