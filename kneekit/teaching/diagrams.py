"""Drawings that explain: a knee's anatomy, and a network's building block."""

import numpy as np

from kneekit.datasets import stretch
from kneekit.datasets.phantom import Anatomy, draw_knee
from kneekit.evaluation.figures import COLOURS, Picture, canvas, picture

# For each label: the point that it names, and where it is written. The image spans -1 to 1, downwards.
_PARTS = {
    "femur": ((0.0, -0.85), (-1.1, -0.85)),
    "medial\ncondyle": ((-0.42, -0.22), (-1.1, -0.4)),
    "joint space": ((-0.42, 0.03), (-1.1, 0.05)),
    "tibial\nplateau": ((-0.42, 0.17), (-1.1, 0.45)),
    "tibia": ((0.0, 0.8), (-1.1, 0.85)),
    "kneecap": ((0.05, -0.55), (1.1, -0.6)),
    "lateral\ncondyle": ((0.45, -0.22), (1.1, -0.2)),
    "fibula": ((0.56, 0.65), (1.1, 0.7)),
}
_SIGNS = {
    "osteophyte": ((-0.76, -0.02), (-1.1, -0.45)),
    "narrowed\njoint space": ((-0.5, 0.1), (-1.1, 0.4)),
    "sclerosis": ((-0.38, 0.18), (-1.1, 0.85)),
}


def knee_anatomy() -> Picture:
    figure, pair = canvas(1, 2, (10, 3.9))
    views = {"a normal left knee": (0, _PARTS), "the same knee, severe": (4, _SIGNS)}
    for axes, (title, (grade, labels)) in zip(pair, views.items(), strict=True):
        axes.imshow(
            stretch(draw_knee(Anatomy.at(grade), np.random.default_rng(3))),
            cmap="gray",
            extent=(-1, 1, 1, -1),
        )
        for text, (point, place) in labels.items():
            arrow = {"arrowstyle": "->", "color": COLOURS[1], "linewidth": 1.6}
            axes.annotate(
                text, point, place, ha="right" if place[0] < 0 else "left", va="center", arrowprops=arrow
            )
        axes.set(title=title, xticks=[], yticks=[])
    alt = "Two drawn knee X-rays: the bones and joint space of a normal one, and the three signs of a severe one"
    return picture(figure, alt, "synthetic data")


def block(title: str, channels: int, steps: list[tuple[str, int]]) -> Picture:
    """A residual block from left to right. Each step is its name, and the channels that it puts out."""
    boxes = [("input", channels), *steps]
    figure, axes = canvas(size=(1.55 * len(boxes) + 1.2, 2.9))
    widest, end = max(width for _, width in boxes), len(boxes)
    line = {"arrowstyle": "->", "color": "0.25", "linewidth": 1.3}
    for at, (name, width) in enumerate(boxes):
        height = max(width / widest, 0.2)
        axes.bar(at, height, 0.5, -height / 2, color=COLOURS[9] if at else "0.8")
        axes.text(at, 0, str(width), ha="center", va="center")
        axes.text(at, -0.58, name, ha="center", va="top")
        axes.annotate("", (at + (0.75 if at + 1 < end else 0.86), 0), (at + 0.25, 0), arrowprops=line)
    axes.plot([0, 0, end], [max(channels / widest, 0.2) / 2, 0.7, 0.7], color="0.25", linewidth=1.3)
    axes.annotate("", (end, 0.12), (end, 0.72), arrowprops=line)
    axes.text(end / 2, 0.73, "shortcut", ha="center", va="bottom")
    axes.text(end, 0, "+", ha="center", va="center", bbox={"boxstyle": "circle", "fc": "white", "ec": "0.25"})
    axes.set(title=title, xlim=(-0.5, end + 0.3), ylim=(-1, 0.95))
    axes.set_axis_off()
    names = ", then ".join(name.replace("\n", " ") for name, _ in steps)
    return picture(figure, f"{title}: {names}, added to the input", "numbers are channels")
