"""Whether a model's probabilities can be taken at their word."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from kneekit.evaluation.metrics import log_loss
from kneekit.fusion import Combiner


def _at_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    return softmax(np.log(probabilities.clip(1e-7)) / temperature, axis=-1)


def best_temperature(probabilities: np.ndarray, grades: np.ndarray) -> float:
    """The temperature, from 0.1 to 10, that gives the true grades the lowest log loss."""
    return float(
        minimize_scalar(lambda t: log_loss(grades, _at_temperature(probabilities, t)), bounds=(0.1, 10)).x
    )


def fit_temperature(members: np.ndarray, grades: np.ndarray) -> Combiner:
    """Temperature scaling of one model, in the form that `fusion.out_of_fold` takes."""
    temperature = best_temperature(members[0], grades)
    return lambda members: _at_temperature(members[0], temperature)


def _surest_first(probabilities: np.ndarray, grades: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(
        {"confidence": probabilities.max(axis=1), "accuracy": probabilities.argmax(axis=1) == grades}
    )
    return table.sort_values("confidence", ascending=False, kind="stable", ignore_index=True)


def reliability(probabilities: np.ndarray, grades: np.ndarray, bins: int = 5) -> pd.DataFrame:
    """Mean confidence and accuracy in bins of equally many images."""
    table = _surest_first(probabilities, grades)
    return table.groupby(table.index * bins // len(table)).mean()


def calibration_error(probabilities: np.ndarray, grades: np.ndarray, bins: int = 5) -> float:
    table = reliability(probabilities, grades, bins)
    return float((table["confidence"] - table["accuracy"]).abs().mean())


def accuracy_by_coverage(probabilities: np.ndarray, grades: np.ndarray) -> pd.Series:
    """The accuracy on the surest images, by the share of all images that they make up."""
    right = _surest_first(probabilities, grades)["accuracy"]
    answered = np.arange(1, len(right) + 1)
    return (right.cumsum() / answered).set_axis(pd.Index(answered / len(right), name="coverage"))
