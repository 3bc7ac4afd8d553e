"""Try a recipe on validation data. A trial writes no run folder and never reads a test image."""

from dataclasses import dataclass

import pandas as pd

from kneekit import weights
from kneekit.datasets import Dataset
from kneekit.evaluation.metrics import prediction_table
from kneekit.models import keras
from kneekit.models.acceleration import predict
from kneekit.models.classifier import build_classifier
from kneekit.models.training import fit
from kneekit.preprocessing import balance, load_examples, training_outline
from kneekit.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Trial:
    history: pd.DataFrame
    predictions: pd.DataFrame  # of the validation set


def try_recipe(dataset: Dataset, split: pd.DataFrame, recipe: Recipe, backbone: str, seed: int = 0) -> Trial:
    typical = training_outline(dataset, split)
    train_rows, val_rows = (split[split["split"] == name] for name in ("train", "val"))
    train = balance(load_examples(dataset, train_rows, recipe, typical), recipe, seed)
    val = load_examples(dataset, val_rows, recipe, typical)
    keras.utils.set_random_seed(seed)
    model = build_classifier(backbone, recipe, weights.fetch([backbone])[backbone].path)
    history = fit(model, train, val, recipe, seed)
    return Trial(history, prediction_table(val_rows, predict(model, val.inputs, recipe.flip_average)))
