"""Training pictures for the finder: real knees at any size and place, drawn metal, and things that are no knee.

The real implants and other body parts at hand may only test, so those in training are synthetic.
"""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from sklearn.datasets import load_sample_images

from kneekit.datasets.finder import CELL, USUAL_WIDTH, Knee, cell_centres, full_contrast
from tools.shipped.looks import another_machine, log_uniform, turned

SIDE = 128
Source = tuple[np.ndarray, list[Knee]]
Generator = np.random.Generator
# Outlines in widths of the plateau, from the joint's centre. Those of a half replacement are mirrored at random.
FEMUR = [(-0.46, -0.05), (-0.2, -0.01), (-0.1, -0.08), (-0.08, -0.25), (0.08, -0.25), (0.1, -0.08), (0.2, -0.01),
         (0.46, -0.05), (0.48, -0.4), (0.3, -0.5), (0.2, -0.75), (-0.25, -0.8), (-0.4, -0.5)]  # fmt: skip
TRAY = [(-0.5, 0.1), (0.5, 0.1), (0.5, 0.17), (0.25, 0.19), (0.08, 0.4), (0.06, 0.7), (-0.06, 0.7), (-0.08, 0.4),
        (-0.25, 0.19), (-0.5, 0.17)]  # fmt: skip
HALF_FEMUR = [(0.15, -0.04), (0.28, 0.0), (0.42, -0.04), (0.42, -0.4), (0.3, -0.5), (0.17, -0.42)]
HALF_TRAY = [(0.1, 0.09), (0.5, 0.09), (0.5, 0.14), (0.22, 0.15), (0.2, 0.25), (0.16, 0.15), (0.1, 0.14)]


def metal_mask(shape: tuple[int, ...], knee: Knee, rng: Generator) -> np.ndarray:
    """A whole or half replacement, or screws and a plate, as values from 0 to 1."""
    mask, side, kind = np.zeros(shape, np.uint8), rng.choice([-1, 1]), rng.random()

    def placed(points: Any, shake: float) -> np.ndarray:
        shaken = np.array(points) * rng.uniform(0.88, 1.08, 2) + rng.normal(0, shake, np.shape(points))
        return np.rint(shaken * [side * knee.width, knee.width] + [knee.x, knee.y]).astype(np.int32)

    if kind < 0.75:
        parts = (FEMUR, TRAY) if kind < 0.45 else (HALF_FEMUR, HALF_TRAY)
        for part in parts if rng.random() < 0.85 else [parts[rng.integers(2)]]:
            cv2.fillPoly(mask, [placed(part, rng.uniform(0.003, 0.025))], 255, cv2.LINE_AA)
        cv2.medianBlur(mask, 2 * int(rng.uniform(0, 0.025) * knee.width) + 1, mask)
    else:
        height = rng.choice([-0.45, 0.17])
        lines = [
            [(0.5, y), (rng.uniform(-0.45, 0), y)] for y in height + rng.uniform(0, 0.25, rng.integers(1, 5))
        ]
        for line in lines + [[(0.5, height), (0.3, 1.5 * np.sign(height))]] * int(rng.integers(2)):
            thickness = max(round(rng.uniform(0.035, 0.08) * knee.width), 1)
            cv2.polylines(mask, [placed(line, 0.03)], False, 255, thickness, cv2.LINE_AA)
    return cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.4, 1.2)).astype(np.float32) / 255


def with_metal(image: np.ndarray, mask: np.ndarray, rng: Generator) -> np.ndarray:
    """Metal is the brightest thing on a film, and all but flat."""
    bone = 255 * (image / np.float32(255)) ** log_uniform(rng, 0.9, 2) * log_uniform(rng, 0.4, 0.88)
    metal = 255 - rng.uniform(0, 0.2) * (255 - bone)
    return (bone + mask * (metal - bone)).astype(np.uint8)


def from_the_side(image: np.ndarray, knee: Knee, rng: Generator) -> np.ndarray:
    """A caricature of a lateral view: one round condyle with no notch, a narrower shaft, and often a bend."""
    rows, columns = np.indices(image.shape, np.float32)
    across, down = (columns - knee.x) / knee.width, (rows - knee.y) / knee.width
    bend = np.radians(rng.uniform(-60, 60)) * np.clip(-down / 0.3, 0, 1)
    across, down = across * np.cos(bend) - down * np.sin(bend), across * np.sin(bend) + down * np.cos(bend)
    across = rng.choice([-1, 1]) * (rng.uniform(0.24, 0.34) + np.abs(across + rng.uniform(-0.5, 0.5)) * 0.45)
    down += rng.uniform(0, 1.2) * ((columns - knee.x) / knee.width) ** 2 * np.exp(-4 * down**2)
    x, y = np.array([knee.x + across * knee.width, knee.y + down * knee.width], np.float32)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def clutter(rng: Generator) -> np.ndarray:
    """Clouds under translucent arcs and ovals, as ribs and small bones are."""
    image: np.ndarray = cv2.resize(
        rng.random(rng.integers(2, 12, 2), np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC
    )
    for _ in range(rng.integers(0, 16)):
        centre, axes = rng.integers(0, SIDE, 2).tolist(), rng.integers(4, 70, 2).tolist()
        thickness = int(rng.choice([-1, int(rng.integers(1, 12))]))
        shape = cv2.ellipse(np.zeros_like(image), centre, axes, rng.uniform(0, 180), 0, 360, 1, thickness)
        image += rng.uniform(-0.3, 0.5) * cv2.GaussianBlur(shape, (0, 0), rng.uniform(0.5, 2))
    return (255 * (image - image.min()) / np.ptp(image)).astype(np.uint8)


def trimmed(image: np.ndarray, knee: Knee, rng: Generator) -> tuple[slice, slice]:
    """A window that still holds the joint, so that the picture's edges say nothing of where the knee is."""
    left, right = (knee.width * log_uniform(rng, 0.48, 1.3) for _ in range(2))
    above, below = (knee.width * log_uniform(rng, 0.18, 1.0) for _ in range(2))
    return np.s_[
        max(int(knee.y - above), 0) : int(knee.y + below), max(int(knee.x - left), 0) : int(knee.x + right)
    ]


@dataclass
class Scenes:
    crops: list[Source]
    films: list[Source]

    def __post_init__(self) -> None:
        self.photographs = [cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) for one in load_sample_images().images]

    def make(self, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        knees: list[Knee] = []
        kind, metal = rng.random(), np.zeros((SIDE, SIDE), np.float32)
        if kind < 0.04:
            view = clutter(rng)
        elif kind < 0.07:
            photograph = self.photographs[rng.integers(2)]
            spot = Knee(rng.uniform(50, 380), rng.uniform(50, 380), rng.uniform(30, 200))
            view = self.radiograph((photograph, [spot]), rng)[0]
        else:
            sources = self.films if self.films and rng.random() < 0.55 else self.crops
            view, knees, metal = self.radiograph(sources[rng.integers(len(sources))], rng)
        if rng.random() < 0.25:
            text = "".join(rng.choice(list("RL AP0123456789"), rng.integers(1, 5)))
            cv2.putText(
                view, text, rng.integers(0, SIDE, 2).tolist(), 0, rng.uniform(0.2, 0.6), 255, 1, cv2.LINE_AA
            )
        view, is_negative = another_machine(view, rng, 0.3), rng.random() < 0.15
        return full_contrast(255 - view if is_negative else view), targets(knees, is_negative, metal)

    def radiograph(self, source: Source, rng: Generator) -> tuple[np.ndarray, list[Knee], np.ndarray]:
        image, knees = source
        knee, is_close = knees[rng.integers(len(knees))], rng.random() < 0.45
        width = USUAL_WIDTH * np.exp(rng.normal(0, 0.15)) if is_close else log_uniform(rng, 13, 135)
        place = rng.normal(0, 8, 2) if is_close else rng.uniform(-1, 1, 2) * max(SIDE / 2 - 0.3 * width, 20)
        if rng.random() < 0.12 and min(image.shape) > 1.5 * knee.width:  # Anywhere: shafts, ankles, markers.
            knee = replace(knee, x=rng.uniform(0, image.shape[1]), y=rng.uniform(0, image.shape[0]))
        elif rng.random() < (0.3 if min(image.shape) > 1.5 * knee.width else 0.8):
            window = trimmed(image, knee, rng)
            image, (top, left) = image[window], (window[0].start, window[1].start)
            knee, *knees = (replace(one, x=one.x - left, y=one.y - top) for one in [knee, *knees])
        if (shrink := 1.5 * width / knee.width) < 1:
            image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
            knee, *knees = (
                replace(
                    one,
                    x=(one.x + 0.5) * shrink - 0.5,
                    y=(one.y + 0.5) * shrink - 0.5,
                    width=one.width * shrink,
                )
                for one in [knee, *knees]
            )
        knees = [one for one in knees if 0 < one.x < image.shape[1] and 0 < one.y < image.shape[0]]
        fate, degrees = rng.random(), rng.normal(0, 7)
        if fate < 0.08 and min(image.shape) < 300:
            image, knees = from_the_side(image, knee, rng), []
        elif fate > 0.92:
            degrees, knees = rng.uniform(60, 300), []
        linear = turned(rng, degrees, 1.2) * width / knee.width
        matrix = np.column_stack([linear, place + (SIDE - 1) / 2 - linear @ [knee.x, knee.y]])
        border = cv2.BORDER_REPLICATE if rng.random() < 0.75 else cv2.BORDER_CONSTANT
        view = cv2.warpAffine(
            image, matrix, (SIDE, SIDE), borderMode=border, borderValue=rng.choice([0, 0, 255.0])
        )
        moved = [
            Knee(
                matrix[0] @ [one.x, one.y, 1],
                matrix[1] @ [one.x, one.y, 1],
                one.width * width / knee.width,
                metal=one.metal,
            )
            for one in knees
        ]
        # Where real metal lies is not labelled, so such a view teaches nothing about metal.
        metal = np.full(view.shape, np.nan if any(one.has_metal for one in source[1]) else 0, np.float32)
        if moved and rng.random() < 0.2:
            mask = metal_mask(image.shape, knees[rng.integers(len(knees))], rng)
            mask = cv2.warpAffine(mask, matrix, (SIDE, SIDE))
            view, metal = with_metal(view, mask, rng), metal + mask
        elif rng.random() < 0.15:  # Overexposed bone is flat and bright too.
            view = cv2.convertScaleAbs(full_contrast(view), alpha=rng.uniform(1, 1.25))
        return view, moved, metal


def targets(knees: list[Knee], is_negative: bool, metal: np.ndarray) -> np.ndarray:
    """For each cell, what the finder's channels should say, and NaN where anything will do."""
    centres = cell_centres(SIDE, SIDE) + (SIDE - 1) / 2
    cells = np.full((6, *centres.shape[1:]), np.nan, np.float32)
    cells[0] = 0
    for knee in knees:
        offsets = np.reshape([knee.x, knee.y], (2, 1, 1)) - centres
        reach = np.hypot(*offsets) / max(0.25 * knee.width, 0.75 * CELL)
        is_whole = not knee.is_cut_off(SIDE, SIDE) or knee.width > 0.8 * SIDE
        cells[0][reach < 1.5] = np.nan
        cells[0][reach < 1] = 1 if is_whole else np.nan
        if is_whole:
            cells[1:3, reach < 1.5] = offsets[:, reach < 1.5] / CELL
            cells[3:5, reach < 1.5] = [[np.log(knee.width / USUAL_WIDTH)], [is_negative]]
    share = metal.reshape(len(cells[0]), CELL, -1, CELL).mean(axis=(1, 3))
    cells[5] = np.where(share > 0.08, 1, np.where(share == 0, 0, np.nan))
    return cells.transpose(1, 2, 0)
