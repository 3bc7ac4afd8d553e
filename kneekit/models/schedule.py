"""Decisions between epochs. Each is a function of the history alone, so a resumed run decides alike."""

from collections.abc import Sequence

import numpy as np

from kneekit.recipe import Recipe


def epochs_since_best(scores: Sequence[float]) -> int:
    return len(scores) - 1 - int(np.argmax(scores)) if scores else 0


def plateau_rate(scores: Sequence[float], recipe: Recipe) -> float:
    """The learning rate after these validation scores: lowered each time the patience runs out."""
    waits = (epochs_since_best(scores[:epoch]) for epoch in range(1, len(scores) + 1))
    drops = sum(wait > 0 and wait % recipe.plateau_patience == 0 for wait in waits)
    return recipe.learning_rate * recipe.plateau_factor**drops


def is_finished(scores: Sequence[float], recipe: Recipe) -> bool:
    return len(scores) >= recipe.epochs or 0 < recipe.early_stop_patience <= epochs_since_best(scores)
