"""Fine-tune one backbone into a run."""

from functools import partial

import numpy as np

from kneekit.errors import KneekitError
from kneekit.evaluation.metrics import prediction_table
from kneekit.evaluation.results import refresh_metrics
from kneekit.familiarity import Familiarity
from kneekit.files import atomic, write_table
from kneekit.lesson import Run
from kneekit.models import keras
from kneekit.models.acceleration import predict
from kneekit.models.classifier import build_classifier, signature
from kneekit.models.hardware import choose_precision, gpu_names
from kneekit.models.training import fit
from kneekit.preprocessing import Examples, balance
from kneekit.recipe import Recipe
from kneekit.steps.reuse import copy_training, find_donor

FAMILIAR_IMAGES = 800


def print_epoch(epochs: int, monitor: str, row: dict[str, float]) -> None:
    print(
        f"epoch {row['epoch']}/{epochs}: loss {row['loss']:.3f}, accuracy {row['accuracy']:.3f}, "
        f"{monitor} accuracy {row['val_accuracy']:.3f}, {row['train_seconds']:.0f} s",
        flush=True,
    )


def fit_and_save(
    run: Run, name: str, model: keras.Model, train: Examples, monitor: Examples, recipe: Recipe
) -> None:
    report = partial(print_epoch, recipe.epochs, run.monitor)
    history = fit(model, train, monitor, recipe, run.settings.seed, run.file("checkpoints", name), report)
    with atomic(run.file("models", name)) as partial_file:
        model.save(partial_file)
    write_table(run.file("history", name), history)


def learn_familiar(run: Run, name: str, model: keras.Model, train_images: np.ndarray) -> None:
    """Store what training images look like to this network, so that `grade` can turn others away."""
    groups = run.rows("train")["group"].to_numpy()  # SMOTE's images come after these.
    some = np.random.default_rng(0).permutation(len(groups))[:FAMILIAR_IMAGES]
    signatures = predict(keras.Model(model.inputs[0], signature(model)), train_images[some])
    Familiarity.learn(signatures, groups[some]).save(run.file("familiar", name))


def train_backbone(run: Run, name: str) -> None:
    """Train, or go on training, and store the model, its history and its predictions."""
    if name not in run.settings.backbones:
        raise KneekitError(f"This lesson trains {name}, which the parameter `backbones` leaves out.")
    run.split()
    run.check_identity()
    run.check_weights(name)
    with run.working_on(name):
        if run.settings.restart:
            run.discard_backbone(name)
        if run.finished([name]):
            print(f"{run.label(name)} is already trained in this run.")
        else:
            model = _trained_model(run, name)
            probabilities = predict(model, run.examples("val", "test").inputs, run.recipe.flip_average)
            with run.shared_files():
                run.discard_fusions()
                write_table(
                    run.file("predictions", name), prediction_table(run.rows("val", "test"), probabilities)
                )
        run.file("checkpoints", name).unlink(missing_ok=True)
        refresh_metrics(run)


def _trained_model(run: Run, name: str) -> keras.Model:
    initial = run.initial_weights(name)
    if not run.settings.restart and (donor := find_donor(run, name, initial.source)):
        print(
            f"Note: {name} is taken from {donor.path.name}, which trained it on the same images.", flush=True
        )
        copy_training(run, donor, name)
        return keras.saving.load_model(run.file("models", name))
    _record_start(run, name, initial.source)
    keras.utils.set_random_seed(run.settings.seed)
    model = build_classifier(name, run.recipe, initial.path)
    print(f"Fitting {run.label(name)}" + (f"; {run.caveats}" if run.caveats else ""), flush=True)
    train = balance(run.examples("train"), run.recipe, run.settings.seed)
    fit_and_save(run, name, model, train, run.examples(run.monitor), run.recipe)
    learn_familiar(run, name, model, train.inputs)
    return model


def _record_start(run: Run, name: str, source: str) -> None:
    with run.shared_files():
        record = run.record
        # A checkpoint overwrites the initial weights, so the source that it began with stays the true one.
        if name in record["backbones"] and run.file("checkpoints", name).exists():
            return
        record["backbones"][name] = {
            "weights": source,
            "backend": keras.backend.backend(),
            "device": next(iter(gpu_names()), "CPU"),
            "precision": choose_precision(run.recipe.precision),
        }
        run.write_record(record)
