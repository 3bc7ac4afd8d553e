"""Train the finder: EfficientNetV2B0 without its last stage, and six numbers for each cell."""

from pathlib import Path
from typing import Any

from kneekit.config.recipe import load_recipe
from kneekit.datasets.finder import CELL, METAL, NEAR, NEGATIVE, USUAL_WIDTH, WIDTH, X, Y
from kneekit.datasets.images import read_image
from kneekit.models import keras
from kneekit.models.classifier import build_classifier
from kneekit.runs.weights import fetch
from tools.shipped.fitting import fit, one_cycle
from tools.shipped.scenes import SIDE, Scenes
from tools.shipped.sources import OAI_KNEE, labelled_films, oai_files, oai_images

BACKBONE = "efficientnetv2_b0"
STEPS = 2400


def build() -> keras.Model:
    recipe = load_recipe("quick").changed(height=SIDE, width=SIDE, frozen_stages=2)
    classifier = build_classifier(BACKBONE, recipe, fetch([BACKBONE])[BACKBONE].path)
    features = keras.layers.Conv2D(96, 3, padding="same", activation="silu")(
        classifier.get_layer("block5e_add").output
    )
    cells = keras.layers.Conv2D(6, 1, kernel_initializer="zeros")(features)
    return keras.Model(classifier.inputs[0], cells, name="finder")


def loss(targets: Any, cells: Any) -> Any:
    ops = keras.ops
    known, targets = ops.cast(~ops.isnan(targets), "float32"), ops.nan_to_num(targets)
    cells = ops.cast(cells, "float32")
    chances = ops.binary_crossentropy(targets, cells, from_logits=True) * known
    errors = ops.abs(cells - targets) * known
    # A miss counts in widths of the knee.
    misses = (errors[..., X] + errors[..., Y]) * CELL / USUAL_WIDTH * ops.exp(-targets[..., WIDTH])
    placing = 4 * (misses + errors[..., WIDTH]) + 0.3 * chances[..., NEGATIVE]
    return ops.sum(chances[..., NEAR] + 0.5 * chances[..., METAL] + placing, axis=(1, 2))


def train(data_dir: Path, steps: int = STEPS, with_films: bool = True) -> keras.Model:
    keras.utils.set_random_seed(0)
    crops = [(image, [OAI_KNEE]) for image in oai_images(oai_files(data_dir, "train")[0])]
    films = labelled_films(data_dir, "train") if with_films else {}
    scenes = Scenes(crops, [(read_image(path), knees) for path, knees in films.items() if knees])
    model = build()
    fit(model, lambda _, rng: scenes.make(rng), loss, steps, one_cycle(0.003, steps), 0.02, seed=0)
    return model
