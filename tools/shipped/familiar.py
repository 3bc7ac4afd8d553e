"""What the grader takes for a knee: training knees as they are, and coarser, cropped or from other machines."""

from pathlib import Path

import numpy as np

from kneekit.datasets.finder import Knee
from kneekit.datasets.framing import frame_knee
from kneekit.datasets.images import read_image
from kneekit.datasets.parallel import on_all_cores
from kneekit.datasets.pixels import cut_out
from kneekit.datasets.runtime import MODELS, infer
from kneekit.grading.shipped import COLUMNS, ROWS
from kneekit.stats.familiarity import Familiarity
from tools.shipped.grader import Knees, varied
from tools.shipped.looks import another_machine, log_uniform
from tools.shipped.sources import labelled_films

OAI_KNEES = 700


def _signature(image: np.ndarray, knee: Knee, seed: int | None) -> np.ndarray:
    view = frame_knee(image, knee, ROWS, COLUMNS)
    if seed is not None:
        rng = np.random.default_rng(seed)
        width = min(log_uniform(rng, 80, 330), knee.width)
        small = cut_out(image, knee.x, knee.y, knee.width / width, int(1.3 * width), int(1.7 * width))
        knee = Knee((small.shape[1] - 1) / 2, (len(small) - 1) / 2, width)
        if seed % 3:
            view = varied(small, knee, ROWS, COLUMNS, rng)
        else:  # A crop that is lower than the frame, whose edges are then drawn out into streaks.
            top, bottom = np.rint(knee.y + width * rng.uniform(0.12, 0.4, 2) * [-1, 1]).astype(int)
            crop = another_machine(small, rng, 0.5)[top:bottom]
            view = frame_knee(crop, Knee(knee.x, knee.y - top, width), ROWS, COLUMNS)
    return infer(MODELS / "grader.onnx", np.stack([view, view[:, ::-1]]))[1].mean(axis=0)


def learn(oai: Knees, data_dir: Path) -> Familiarity:
    """No grade is used. The training films add a second clinic."""
    sources = [
        (oai.images[at], [oai.knees[at]], 1) for at in range(0, len(oai.images), len(oai.images) // OAI_KNEES)
    ]
    sources += [(read_image(path), knees, 3) for path, knees in labelled_films(data_dir, "train").items()]
    groups: list[int] = []
    views = []
    for group, (image, knees, changed) in enumerate(sources):
        for knee in (knee for knee in knees if not knee.has_metal):
            views += [(image, knee, None), *((image, knee, len(groups) + at) for at in range(changed))]
            groups += [group] * (1 + changed)
    signatures = on_all_cores(lambda view: _signature(*view), views, "Signatures")
    return Familiarity.learn(np.stack(signatures), np.array(groups))
