"""Train the grader: EfficientNetV2B0 on the knees of oai's training set, as the finder frames them."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from kneekit.config.grades import GRADE_COUNT
from kneekit.config.recipe import load_recipe
from kneekit.datasets.finder import Knee, find_knees
from kneekit.datasets.framing import PLATEAUS_ACROSS, even_exposure
from kneekit.datasets.parallel import on_all_cores
from kneekit.models import keras
from kneekit.models.classifier import build_classifier
from kneekit.runs.weights import fetch
from tools.shipped.fitting import BATCH, fit, one_cycle
from tools.shipped.looks import another_machine, log_uniform, turned
from tools.shipped.sources import OAI_KNEE, oai_files, oai_images

BACKBONE = "efficientnetv2_b0"


class Stage(NamedTuple):
    rows: int
    columns: int
    epochs: int
    rate: float
    end: float  # the share of the rate that is left at the end


# Small pictures first, because they are cheap.
STAGES = (Stage(128, 224, 9, 0.0013, 0.4), Stage(160, 288, 7, 0.0006, 0), Stage(192, 352, 8, 0.0006, 0))


class Knees(NamedTuple):
    images: list[np.ndarray]
    knees: list[Knee]
    targets: np.ndarray


def oai_knees(data_dir: Path, split: str) -> Knees:
    files, grades = oai_files(data_dir, split)
    images = oai_images(files)
    found = on_all_cores(find_knees, images, "Finding knees")
    return Knees(images, [[*knees, OAI_KNEE][0] for knees in found], np.eye(GRADE_COUNT, dtype="f4")[grades])


def varied(image: np.ndarray, knee: Knee, rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """The knee's frame, a little off, and as another machine might have shown it."""
    step = PLATEAUS_ACROSS * knee.width / columns * log_uniform(rng, 0.88, 1.15)
    linear = turned(rng, rng.uniform(-12, 12), 1.12) * step
    centre = np.array([knee.x, knee.y]) + rng.uniform(-0.06, 0.06, 2) * knee.width
    matrix = np.column_stack([linear, centre - linear @ [(columns - 1) / 2, (rows - 1) / 2]])
    flags, source = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, another_machine(image, rng, 0.3)
    framed = cv2.warpAffine(source, matrix, (columns, rows), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    gain = rng.uniform(0.8, 1.2)
    return cv2.addWeighted(
        even := even_exposure(framed), gain, even, 0, 150 * (1 - gain) + rng.uniform(-15, 15)
    )


def _example(
    train: Knees, order: np.ndarray, stage: Stage, number: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    at = order[number % len(order)]
    return varied(train.images[at], train.knees[at], stage.rows, stage.columns, rng), train.targets[at]


def train(knees: Knees) -> keras.Model:
    """The mean of the weights after the last two stages, which does better on validation than either."""
    models: list[keras.Model] = []
    for stage in STAGES:
        keras.utils.set_random_seed(0)
        recipe = load_recipe("tuned").changed(height=stage.rows, width=stage.columns, frozen_stages=1)
        model = build_classifier(BACKBONE, recipe, fetch([BACKBONE])[BACKBONE].path)
        if models:
            model.set_weights(models[-1].get_weights())
        models.append(model)
        rng = np.random.default_rng(stage.rows)
        order = np.concatenate([rng.permutation(len(knees.images)) for _ in range(stage.epochs)])
        steps, example = len(order) // BATCH, partial(_example, knees, order, stage)
        rate = one_cycle(stage.rate, steps, stage.end)
        fit(model, example, "categorical_crossentropy", steps, rate, recipe.weight_decay, seed=stage.rows)
    before, last = (one.get_weights() for one in models[-2:])
    model.set_weights([(a + b) / 2 for a, b in zip(before, last, strict=True)])
    return model


def with_signature(model: keras.Model) -> keras.Model:
    """Also gives the channel means of three stages, by which unfamiliar images are told."""
    maps = [model.get_layer(f"block{name}_add").output for name in ("3b", "4c", "5e")]
    signature = keras.layers.Concatenate()([keras.layers.GlobalAveragePooling2D()(one) for one in maps])
    return keras.Model(model.inputs[0], [model.outputs[0], signature], name="grader")
