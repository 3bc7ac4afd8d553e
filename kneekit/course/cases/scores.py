"""Cases that are made of features, predictions and scores."""

from typing import Any

import numpy as np
from numpy.random import Generator

from kneekit.course.cases import Case, numbers
from kneekit.course.cases.data import beliefs, uneven_grades


def _features(rng: Generator, grades: np.ndarray, count: int, strength: float = 1) -> np.ndarray:
    """On very unequal scales, and a little telling of the grade."""
    rows = rng.normal(size=(len(grades), count)) + strength * np.eye(5, count)[grades]
    return rows * np.geomspace(0.1, 30, count) + np.arange(count)


def early_stopping(rng: Generator) -> Case:
    epochs = np.arange(rng.integers(6, 25))
    scores = rng.choice([0.7, 0.7, -0.5]) - 0.3 * 0.7**epochs + rng.normal(0, 0.02, len(epochs))
    # Rounded, so that there are ties, and with a late best that an impatient rule never sees.
    return Case(
        (np.append(scores.round(2), 0.9), int(rng.integers(1, 8))),
        numbers("the epochs trained", "the epoch kept"),
    )


def data_curve(rng: Generator) -> Case:
    rows = _features(rng, grades := uneven_grades(rng, 500), 14, strength=2)
    sizes = [int(rng.integers(30, 50)), int(rng.integers(70, 100)), 200]
    arguments = rows[:200], grades[:200], rows[200:], grades[200:], sizes, int(rng.integers(4, 10))
    return Case(arguments, numbers("the training accuracy", "the held-out accuracy"), tolerance=0.005)


def share_of_wins(rng: Generator) -> Case:
    ease = rng.normal(size=rng.choice([12, 80]))
    right = ease + 0.4 * rng.normal(size=(3, len(ease))) > rng.permutation([[-0.7], [-0.55], [-0.4]])
    right[:, -1] = [False, False, True]
    # A study may be larger than the world that it is drawn from.
    return Case((right, int(rng.choice([14, 20, 60])), 10_000, rng), tolerance=0.03)


def _members(rng: Generator, count: int, models: int | np.integer = 3) -> tuple[np.ndarray, np.ndarray]:
    grades = uneven_grades(rng, count)
    return np.stack([beliefs(rng, grades, skill) for skill in rng.uniform(0.5, 1.6, models)]), grades


def every_subset(rng: Generator) -> Case:
    def view(table: Any) -> dict[str, Any]:
        ordered = table.sort_values(["size", "log_loss"])
        return {f"the column {name}": ordered[name] for name in ("size", "accuracy", "log_loss")}

    members, grades = _members(rng, 60, rng.integers(2, 5))
    kept = grades != rng.integers(8)  # Sometimes a grade is missing.
    return Case((members[:, kept], grades[kept]), view)


def honest_weighted_accuracy(rng: Generator) -> Case:
    return Case((*_members(rng, 70, rng.integers(2, 5)), rng.choice(5, 70, p=[0.4, 0.25, 0.15, 0.1, 0.1])))


def median_vote(rng: Generator) -> Case:
    return Case((rng.integers(5, size=(rng.choice([3, 5]), rng.integers(10, 20))),))


def by_agreement(rng: Generator) -> Case:
    def view(table: Any) -> dict[str, Any]:
        ordered = table.sort_index()
        return {"the index": ordered.index} | {
            f"the column {name}": ordered[name] for name in ("knees", "accuracy")
        }

    return Case(_members(rng, 120, rng.integers(3, 6)), view)


def error_overlap(rng: Generator) -> Case:
    members, grades = _members(rng, 80, rng.integers(2, 5))
    return Case((members.argmax(axis=2), grades))


def stack_out_of_fold(rng: Generator) -> Case:
    members, grades = _members(rng, 90, rng.integers(2, 5))
    folds = rng.integers(rng.integers(3, 6), size=90)
    if rng.random() < 0.4:
        folds[grades == rng.integers(4)] = 0  # One learner never meets this grade.
    return Case((members, grades, folds, float(rng.choice([0.2, 3, 10]))), tolerance=5e-3)


def trust(rng: Generator) -> Case:
    return Case(_members(rng, 100, rng.integers(2, 5)), tolerance=5e-3)


def standardise(rng: Generator) -> Case:
    rows = _features(rng, uneven_grades(rng, 20), int(rng.integers(5, 9)))
    rows[:12, rng.integers(5)] = 2
    return Case((rows[:12], rows[12:]))


def distance_ratios(rng: Generator) -> Case:
    rows = _features(rng, grades := np.concatenate([uneven_grades(rng, 60), uneven_grades(rng, 25)]), 10, 2)
    arguments = rows[:60], grades[:60], rows[60:], grades[60:], int(rng.integers(2, 7))
    return Case(arguments, numbers("the training knees' ratio", "the held-out knees' ratio"), tolerance=1e-3)


def honest_selected_accuracy(rng: Generator) -> Case:
    labels, folds = rng.permutation(100) % 2, rng.choice(5, 100, p=[0.4, 0.25, 0.15, 0.1, 0.1])
    rows = rng.normal(size=(100, 1000)) * np.geomspace(0.1, 30, 1000)
    rows[:, 40:46] += rng.uniform(0.08, 0.16) * labels[:, None]
    # The largest fold is on another scale, so it matters which rows a scaler has seen.
    rows[folds == 0] *= rng.choice([1, 20], 1000)
    return Case((rows, labels, folds))


def soften(rng: Generator) -> Case:
    return Case((beliefs(rng, uneven_grades(rng, 12), 2), rng.choice([0.4, 0.7, 1.5, 3])))


def nearest_grade(rng: Generator) -> Case:
    return Case((beliefs(rng, uneven_grades(rng, 30), 2.5),))


def paired_bootstrap(rng: Generator) -> Case:
    # Large groups whose knees are alike, and two models that mostly agree: both must show in the spread.
    groups = rng.permutation(
        np.repeat(rng.choice(900, 60, replace=False), sizes := rng.choice([1, 2, 12], 60))
    )
    _, of_knee = np.unique(groups, return_inverse=True)
    ease, lead = rng.normal(size=60)[of_knee], (0.4 * rng.normal(size=60) + rng.uniform(0.2, 0.5))[of_knee]
    noise = 0.1 * rng.normal(size=sizes.sum())

    def view(differences: Any) -> dict[str, Any]:
        draws = np.asarray(differences, float)
        return {"the result": 0 * draws, "the differences' mean": draws.mean(), "their spread": draws.std()}

    return Case((ease + lead + noise > 0, ease > 0, groups, 4000, rng), view, tolerance=0.005)


def share_found(rng: Generator) -> Case:
    true = 5.0 * rng.integers([20, 20, 12], [180, 180, 80], (200, 3))
    guessed = true + rng.normal(0, rng.uniform(0.08, 0.16), true.shape) * true[:, 2:]
    guessed[:5] = true[:5] + true[:5, 2:] / 5 * [1, 0, 0]  # Just at the limit.
    return Case((true, guessed))


def screen(rng: Generator) -> Case:
    grades = uneven_grades(rng, 300)
    is_local = rng.permutation(300) < rng.integers(60, 120)
    # In quarters, so that some knees lie on the threshold.
    values = np.rint(4 * (grades + rng.normal(0, 1, 300))) / 4
    arguments = values, grades, is_local, float(rng.choice([0.625, 0.75, 0.875]))
    return Case(arguments, numbers("the sensitivity", "the specificity"))


def predictive_value(rng: Generator) -> Case:
    return Case((rng.uniform(0.6, 0.95), rng.uniform(0.6, 0.95), rng.uniform(0.02, 0.7, 6)))


def gap_by_luck(rng: Generator) -> Case:
    # Few knees, so that many shuffles tie with the real gap.
    count, size = int(rng.choice([17, 23, 61])), int(rng.integers(4, 8))
    right, inside = rng.permutation(count) < 0.6 * count, rng.permutation(count) < size
    return Case((right, inside, 6000, rng), tolerance=0.04)
