"""How long the lessons that are left will take, from a few seconds of trial on this machine."""

import json
import subprocess
import sys
import time

from kneekit.config.backbones import BACKBONES
from kneekit.config.errors import KneekitError
from kneekit.datasets.parallel import duration_in_words
from kneekit.datasets.split import SHARES
from kneekit.runs.opening import PREVIEW_IMAGES
from kneekit.runs.run import Run

# Fitted to timed runs; docs/speed.md compares forecast and outcome.
TRIALS_A_LESSON = 2.4  # A lesson's imports, graphs and figures, in lengths of the whole trial.
LONG_LESSONS = {"17": 2, "18": 6}  # in usual ones
PREDICTING = 0.6  # Validation, predictions and features, in training passes over the whole dataset.
SAVED_BY_A_FROZEN_STAGE = 0.12
TRIAL_PIXELS = 64 * 64


def training_work(run: Run, backbone: str) -> float:
    """In images of the trial's network."""
    recipe = run.recipe_for(backbone)
    frozen = 0 if run.settings.starts_from_random(backbone) else recipe.frozen_stages
    count = len(run.dataset.table)
    trained_on = min(PREVIEW_IMAGES, count) if run.is_preview(backbone) else SHARES["train"] * count
    images = trained_on * recipe.epochs + PREDICTING * count
    size = recipe.height * recipe.width / TRIAL_PIXELS
    return images * size * (BACKBONES[backbone].cost or 0) * (1 - SAVED_BY_A_FROZEN_STAGE * frozen)


def forecast(run: Run, backbones: list[str], lessons: list[str]) -> str:
    # In a process of its own, so that this one never holds a backend, or a GPU's memory.
    started = time.perf_counter()
    trial = subprocess.run(
        [sys.executable, "-P", "-m", "kneekit.models.pace", run.recipe.precision],
        stdout=subprocess.PIPE,
        text=True,
    )
    if trial.returncode:
        raise KneekitError("Keras cannot train here. `kneekit doctor` checks the installation.")
    found = json.loads(trial.stdout.splitlines()[-1])
    if found["seconds_an_image"] is None:
        return f"Training on {found['device']}. Expect a few minutes a backbone for compiling, then quick epochs."
    length = sum(LONG_LESSONS.get(lesson[:2], 1) for lesson in lessons)
    seconds = length * TRIALS_A_LESSON * (time.perf_counter() - started)
    seconds += found["seconds_an_image"] * sum(training_work(run, name) for name in backbones)
    sooner = ", or less if training stops early" * bool(run.recipe.early_stop_patience)
    unknown = " and ".join(name for name in backbones if BACKBONES[name].cost is None)
    more = f", and the training of {unknown} on top" * bool(unknown)
    return f"Training on {found['device']}.\nExpect about {duration_in_words(seconds)}{sooner}{more}."
