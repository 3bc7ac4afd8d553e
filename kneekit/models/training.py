"""The one training loop: Keras's `compile` and `fit`, set up from a recipe."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import pandas as pd

from kneekit.errors import KneekitError
from kneekit.models.acceleration import accelerated, adam, in_batches, with_channel
from kneekit.models.checkpoint import Progress, restore_checkpoint, save_checkpoint
from kneekit.models.hardware import choose_precision, gpu_names
from kneekit.models.schedule import epochs_since_best, is_finished, plateau_rate
from kneekit.preprocessing import Examples, augment, soft_targets
from kneekit.recipe import Recipe

Batch = tuple[np.ndarray, np.ndarray]
EpochReport = Callable[[dict[str, float]], None]
WARM_UP_SHARE = 0.25


class Batches(keras.utils.PyDataset):
    """The batches of all remaining epochs. Each depends only on the seed and its place in the training."""

    AHEAD = 8

    def __init__(self, train: Examples, recipe: Recipe, seed: int, first_epoch: int = 0) -> None:
        # Not Keras's own `workers`: they start again from batch 0 after each epoch.
        super().__init__()
        self.threads = ThreadPoolExecutor(self.AHEAD if gpu_names() else 1)
        self.pending: dict[int, Future[Batch]] = {}
        self.inputs, self.targets = train.inputs, soft_targets(train.grades, recipe)
        self.recipe, self.seed, self.first_epoch = recipe, seed, first_epoch
        self.size = min(recipe.batch_size, len(train))
        # A short last batch would hand BatchNorm poor statistics; shuffling leaves out others each epoch.
        self.per_epoch = len(train) // self.size

    def __len__(self) -> int:
        return (self.recipe.epochs - self.first_epoch) * self.per_epoch

    def __getitem__(self, index: int) -> Batch:
        for coming in range(index, min(index + self.AHEAD, len(self))):
            if coming not in self.pending:
                self.pending[coming] = self.threads.submit(self.make, coming)
        return self.pending.pop(index).result()

    def make(self, index: int) -> Batch:
        epoch, step = divmod(index + self.first_epoch * self.per_epoch, self.per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.inputs))
        rows = order[step * self.size : (step + 1) * self.size]
        inputs = self.inputs[rows]
        if inputs.ndim == 3:  # Images, not feature fusion's vectors.
            inputs = augment(inputs, self.recipe, np.random.default_rng([self.seed, epoch, step + 1]))
        return with_channel(inputs), self.targets[rows]


def make_optimizer(model: keras.Model, recipe: Recipe, steps_per_epoch: int) -> keras.Optimizer:
    rate = recipe.learning_rate
    if recipe.schedule == "one_cycle":
        steps = recipe.epochs * steps_per_epoch
        warm_up = int(WARM_UP_SHARE * steps)
        rate = keras.optimizers.schedules.CosineDecay(
            rate / 25, steps - warm_up, warmup_target=rate, warmup_steps=warm_up
        )
    optimizer = adam(learning_rate=rate, weight_decay=recipe.weight_decay or None)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    if choose_precision(recipe.precision) == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(model.trainable_variables)
    return optimizer


def validate(model: keras.Model, monitor: Examples, recipe: Recipe) -> dict[str, float]:
    """Keras's own validation would compile the network a second time, for a short last batch."""
    probabilities = in_batches(model, monitor.inputs, recipe.batch_size)
    surprise = -soft_targets(monitor.grades, recipe) * np.log(probabilities.clip(keras.config.epsilon()))
    return {
        "val_loss": float(surprise.sum(axis=1).mean()),
        "val_accuracy": float(np.mean(probabilities.argmax(axis=1) == monitor.grades)),
    }


@dataclass(eq=False)
class EpochKeeper(keras.callbacks.Callback):
    """Times and validates each epoch, lowers the rate on a plateau, stops early, and saves a checkpoint."""

    progress: Progress
    recipe: Recipe
    images: int
    monitor: Examples
    save: Callable[[], None]
    report: EpochReport

    def __post_init__(self) -> None:
        super().__init__()

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        if self.recipe.schedule == "plateau":
            self.model.optimizer.learning_rate = plateau_rate(self.progress.scores, self.recipe)
        self.started = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not math.isfinite(logs["loss"]):
            raise KneekitError(
                f"The loss became {logs['loss']} in epoch {epoch + 1}. Lower the learning_rate."
            )
        row = {"epoch": epoch + 1, "images": self.images, "train_seconds": time.perf_counter() - self.started}
        row |= {name: float(logs[name]) for name in ("loss", "accuracy")}
        row |= validate(self.model, self.monitor, self.recipe)
        self.progress.history.append(row)
        if self.recipe.early_stop_patience and epochs_since_best(self.progress.scores) == 0:
            self.progress.best_weights = self.model.get_weights()
        self.save()
        self.report(row)
        self.model.stop_training = is_finished(self.progress.scores, self.recipe)


def fit(
    model: keras.Model,
    train: Examples,
    monitor: Examples,
    recipe: Recipe,
    seed: int = 0,
    checkpoint: Path | None = None,
    report: EpochReport = lambda row: None,
) -> pd.DataFrame:
    """Train `model` in place and return its history. With a `checkpoint`, go on from where that stopped."""
    with accelerated(model, recipe.precision) as fast:
        batches = Batches(train, recipe, seed)
        fast.compile(
            optimizer=make_optimizer(fast, recipe, batches.per_epoch),
            loss="categorical_crossentropy",
            metrics=["accuracy"],
            jit_compile=bool(gpu_names()) or keras.backend.backend() == "jax",
        )
        state = [*model.variables, *fast.optimizer.variables]
        progress = restore_checkpoint(checkpoint, state) if checkpoint and checkpoint.exists() else Progress()
        batches.first_epoch = len(progress.history)

        def save() -> None:
            if checkpoint:
                save_checkpoint(checkpoint, state, progress)

        if not is_finished(progress.scores, recipe):
            fast.fit(
                batches,
                steps_per_epoch=batches.per_epoch,
                initial_epoch=batches.first_epoch,
                epochs=recipe.epochs,
                callbacks=[
                    EpochKeeper(progress, recipe, batches.per_epoch * batches.size, monitor, save, report)
                ],
                shuffle=False,
                verbose=0,
            )
        if progress.best_weights:
            fast.set_weights(progress.best_weights)
    return pd.DataFrame(progress.history)
