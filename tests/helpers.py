import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pydicom

from kneekit.config.files import DATA, write_table
from kneekit.datasets.images import read_image
from kneekit.stats.metrics import prediction_table
from tests.format_1 import tiny_network

ROOT = Path(__file__).parents[1]
THREE = ("efficientnet_b0", "efficientnetv2_b0", "regnety032")
# Bare papermill and nbval give up, before any cell, if the other worker's kernel takes a port meant for theirs.
NO_KERNEL = "Kernel didn't respond in|Kernel died before replying"


def call(folder, *arguments, succeeds=True, python=sys.executable):
    as_a_users = {name: value for name, value in os.environ.items() if name != "KNEEKIT_COMMAND"}
    command = [python, "-m", *arguments]
    for _ in range(2):
        result = subprocess.run(command, cwd=folder, env=as_a_users, capture_output=True, text=True)
        if arguments[0] == "kneekit" or not re.search(NO_KERNEL, result.stdout + result.stderr):
            break
    assert (result.returncode == 0) == succeeds, (result.stdout + result.stderr)[-8000:]
    return result


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def relative_error(ours, expected):
    return np.linalg.norm(np.asarray(ours, float) - expected) / np.linalg.norm(expected)


def training_step(model, inputs):
    """Output, gradients of the input and of each weight, and the statistics after one training call."""
    import tensorflow as tf

    before = model.get_weights()

    @tf.function(autograph=False)
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.cast(model(x, training=True), "float32")
            loss = tf.reduce_sum(y * tf.random.stateless_normal(tf.shape(y), seed=(1, 2)))
            loss += sum(model.losses)
        return [y, *tape.gradient(loss, [x, *model.trainable_weights])]

    results = [tensor.numpy() for tensor in step(tf.constant(inputs))]
    results += [weight.numpy() for weight in model.non_trainable_weights]
    model.set_weights(before)
    return results


def labelled_film(name):
    """One of the sample films, and the x, y and width of each of its knees."""
    labels = pd.read_csv(DATA / "films" / "knees.csv").query("image == @name").sort_values("x")
    return read_image(DATA / "films" / name), labels[["x", "y", "width"]].to_numpy()


def write_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, image)[1].tofile(path)
    return path


narrow, medium, wide = map(tiny_network, (4, 8, 12))


def store_predictions(run, model, skill, seed):
    """Made-up answers in place of a trained backbone. `skill` is one number, or one for each split."""
    rows = run.rows("val", "test")
    strength = rows["split"].map(skill).to_numpy()[:, None] if isinstance(skill, dict) else skill
    scores = np.exp(
        np.random.default_rng(seed).normal(size=(len(rows), 5)) + strength * np.eye(5)[rows["grade"]]
    )
    write_table(run.file("predictions", model), prediction_table(rows, scores / scores.sum(1, keepdims=True)))


def train_and_fuse(run):
    for name in THREE:
        run.train(name)
    run.fuse()


def write_dicom(path, pixels, bits=16, photometric="MONOCHROME2", syntax=None, **tags):
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.ComputedRadiographyImageStorage
    file.set_pixel_data(pixels, photometric, bits)
    file.update(tags)
    if syntax:
        file.compress(syntax)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def edit_record(run, **changes):
    """Set parts of run.json, with `__` between the keys."""
    with run.editing() as record:
        for path, value in changes.items():
            *parents, key = path.split("__")
            setattr(functools.reduce(getattr, parents, record), key, value)
