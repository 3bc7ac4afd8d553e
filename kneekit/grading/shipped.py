"""The grader that installs with the kit. docs/model-card.md says how it was made, and where it fails."""

import numpy as np

from kneekit.datasets.finder import Findings, Knee
from kneekit.datasets.framing import frame_knee
from kneekit.datasets.parallel import on_all_cores
from kneekit.datasets.runtime import MODELS, infer
from kneekit.grading.sights import Sight, sights_in
from kneekit.stats.familiarity import Familiarity

ROWS, COLUMNS = 192, 352
SEEN_IN_DIGITAL = MODELS / "seen_in_digital.csv"  # Images that were cut from radiographs of oai.


class ShippedGrader:
    model = name = "kneekit-oai-1"
    title = f"{name}, the grader that ships with kneekit (EfficientNetV2B0, trained on the dataset oai)"
    unfamiliar = "unlike the frontal knees that the grader was trained on"
    caveat = heat_source = ""
    run = None
    side = "left"
    view_shape = ROWS, COLUMNS

    def __init__(self) -> None:
        self._network, self._familiarity = MODELS / "grader.onnx", Familiarity.load(MODELS / "familiar.npz")

    def frame(self, image: np.ndarray, knee: Knee) -> np.ndarray:
        return frame_knee(image, knee, ROWS, COLUMNS)

    def sights(self, image: np.ndarray, findings: Findings) -> list[Sight]:
        return sights_in(image, findings, lambda knee: self.frame(image, knee))

    def only_view(self, image: np.ndarray, findings: Findings) -> np.ndarray | None:
        return self.frame(image, findings.one_knee(image))

    def _both_ways(self, view: np.ndarray) -> list[np.ndarray]:
        return [output.mean(axis=0) for output in infer(self._network, np.stack([view, view[:, ::-1]]))]

    def answer(self, views: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        answers = on_all_cores(self._both_ways, list(views), "Grading")
        probabilities, signatures = map(np.stack, zip(*answers, strict=True))
        return probabilities, probabilities.argmax(axis=1), self._familiarity.strangeness(signatures) > 1

    def heat(self, views: np.ndarray, grades: np.ndarray) -> list[None]:
        return [None] * len(views)
