"""What there is to grade in one image, and why the rest is not graded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kneekit.datasets.finder import Findings, Knee

NARROWEST = 60  # pixels across the plateau, in which a joint space is two or three
REFUSED = "not graded: "


@dataclass
class Sight:
    """A row of the table of grades, in the making. Only one with a view goes on to a network."""

    knee: Knee | None = None
    number: int | None = None
    view: np.ndarray | None = None
    note: str = ""
    answer: tuple[np.ndarray, int] | None = None  # the probabilities and the grade, even if it is turned away
    of_several: bool = False

    @property
    def is_refused(self) -> bool:
        return self.note.startswith(REFUSED)

    @property
    def grade(self) -> int | None:
        return None if self.answer is None or self.is_refused else self.answer[1]


def _why_no_knee(findings: Findings) -> str:
    if findings.has_metal or (findings.guess and findings.guess.has_metal):
        return "no frontal knee found, but what looks like metal: perhaps an implant"
    if findings.guess:
        return "no frontal knee found, though something like a joint: perhaps a lateral or oblique view"
    return "no knee found: perhaps another body part, a lateral view, or a picture that is not upright"


def _fault(knee: Knee, image: np.ndarray) -> str:
    if knee.has_metal:
        return "metal in or at the joint, such as an implant"
    if knee.is_cut_off(*image.shape):
        return "the picture's edge cuts through the joint"
    if knee.width < NARROWEST:
        return f"the knee is under {NARROWEST} pixels wide"
    return ""


def sights_in(
    image: np.ndarray, findings: Findings, view: Callable[[Knee], np.ndarray], note: str = ""
) -> list[Sight]:
    """One for each knee, or one that says why there is none."""
    return [
        Sight(knee, number, note=REFUSED + fault)
        if (fault := _fault(knee, image))
        else Sight(knee, number, view(knee), note)
        for number, knee in enumerate(findings.knees, start=1)
    ] or [Sight(note=REFUSED + _why_no_knee(findings))]
