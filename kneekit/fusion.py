"""Ways to join several models' answers. `members` is always an array (models, images, grades)."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from kneekit.datasets.split import deal_groups
from kneekit.grades import GRADE_COUNT

Combiner = Callable[[np.ndarray], np.ndarray]
Learner = Callable[[np.ndarray, np.ndarray], Combiner]
FOLDS = 5


def score_fusion(members: np.ndarray) -> np.ndarray:
    """The mean probability of each grade."""
    return members.mean(axis=0)


def votes(members: np.ndarray) -> np.ndarray:
    """Each model's likeliest grade, as a one-hot row."""
    return np.eye(GRADE_COUNT)[members.argmax(axis=-1)]


def decision_fusion(members: np.ndarray, ties: str = "mean_score") -> tuple[np.ndarray, np.ndarray]:
    """Each grade's share of the votes, and the winner. `ties` is "mean_score" or "lowest"."""
    shares = votes(members).mean(axis=0)
    leading = shares == shares.max(axis=1, keepdims=True)
    if ties == "lowest":
        return shares, leading.argmax(axis=1)
    return shares, np.where(leading, score_fusion(members), -1).argmax(axis=1)


def fit_meta(members: np.ndarray, grades: np.ndarray) -> Combiner:
    """Stacking: a logistic regression on all the models' probabilities, side by side."""
    regression = LogisticRegression(max_iter=1000).fit(np.hstack(list(members)), grades)

    def combine(members: np.ndarray) -> np.ndarray:
        probabilities = np.zeros(members.shape[1:])  # A grade that the regression never saw stays at zero.
        probabilities[:, regression.classes_] = regression.predict_proba(np.hstack(list(members)))
        return probabilities

    return combine


def fit_meta_on_votes(members: np.ndarray, grades: np.ndarray) -> Combiner:
    combine = fit_meta(votes(members), grades)
    return lambda members: combine(votes(members))


META_LEARNERS: dict[str, Learner] = {"probabilities": fit_meta, "votes": fit_meta_on_votes}


def fit_calibrated(members: np.ndarray, grades: np.ndarray) -> Combiner:
    """A weighted mean of log-probabilities: one weight a model, whose sum also acts as a temperature."""

    def pooled(weights: np.ndarray, members: np.ndarray) -> np.ndarray:
        return softmax(np.tensordot(weights, np.log(members.clip(1e-6)), axes=1), axis=-1)

    even = np.full(len(members), 1 / len(members))

    def loss(weights: np.ndarray) -> float:
        surprise = -np.log(pooled(weights, members)[np.arange(len(grades)), grades].clip(1e-12))
        # A pull towards the plain mean, which counts for less as the fitting set grows.
        return surprise.mean() + 5 * np.square(weights - even).sum() / len(grades)

    weights = minimize(loss, even, bounds=[(0, None)] * len(even)).x
    return lambda members: pooled(weights, members)


def out_of_fold(
    learn: Learner, members: np.ndarray, grades: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """Each image's answer from a combiner that saw neither it nor its group."""
    folds = deal_groups(grades, groups, {str(fold): 1 for fold in range(FOLDS)}, seed)
    probabilities = np.empty(members.shape[1:])
    for fold in np.unique(folds):
        held = folds == fold
        probabilities[held] = learn(members[:, ~held], grades[~held])(members[:, held])
    return probabilities
