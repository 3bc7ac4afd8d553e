"""Osteoarthritis as yes or no, which is grade 2 or more. Each function gives a row for each resample."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.special import expit, logit

from kneekit.config.grades import PROBABILITY_COLUMNS
from kneekit.stats.intervals import Groups, resampled_sums

LOWEST_WITH_OA = 2
SUREST = 0.999  # A vote's shares reach 1, which has no log-odds.
_NEWTON_STEPS = 20


def truth_and_chance(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    chance = predictions[PROBABILITY_COLUMNS[LOWEST_WITH_OA:]].to_numpy(float).sum(axis=1).clip(0, 1)
    return predictions["grade"].to_numpy(int) >= LOWEST_WITH_OA, chance


def _counts(truth: np.ndarray, bins: np.ndarray, groups: Groups) -> list[np.ndarray]:
    """How many knees without and with it each resample has in each bin."""
    shape = len(bins), bins.max() + 1
    cells = (
        coo_array((np.ones(some.sum()), (np.flatnonzero(some), bins[some])), shape)
        for some in (~truth, truth)
    )
    return [resampled_sums(one, groups) for one in cells]


def _auc(truth: np.ndarray, chance: np.ndarray, groups: Groups) -> np.ndarray:
    """The share of pairs, one knee with it and one without, that the model puts in the right order."""
    rank = np.unique(chance, return_inverse=True)[1]
    # Neighbours of one kind can share a bin, since no pair lies between them.
    share = np.bincount(rank, truth) / np.bincount(rank)
    bins = np.cumsum((np.diff(share, prepend=share[0]) != 0) | (share % 1 > 0))
    without, having = _counts(truth, bins[rank], groups)
    return (having * (without.cumsum(axis=1) - without / 2)).sum(axis=1) / (
        having.sum(axis=1) * without.sum(axis=1)
    )


@np.errstate(invalid="ignore", divide="ignore")
def resampled_detection(predictions: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Yes means a predicted grade of 2 or more. The AUC ranks by the chance of such a grade."""
    truth, chance = truth_and_chance(predictions)
    said = predictions["predicted"].to_numpy(int) >= LOWEST_WITH_OA
    found, having, cleared, without = resampled_sums(
        np.column_stack([truth & said, truth, ~truth & ~said, ~truth]), groups
    ).T
    return pd.DataFrame(
        {
            "sensitivity": found / having,
            "specificity": cleared / without,
            "oa_auc": _auc(truth, chance, groups),
        }
    )


def _slope(truth: np.ndarray, chance: np.ndarray, groups: Groups) -> np.ndarray:
    """Of a logistic regression of the truth on the model's log-odds, by Newton's method for all resamples at once."""
    odds, bins = np.unique(logit(chance.clip(1 - SUREST, SUREST)).round(1), return_inverse=True)
    without, having = _counts(truth, bins, groups)
    terms, fitted = np.stack([np.ones_like(odds), odds]), np.zeros((len(having), 2))
    for _ in range(_NEWTON_STEPS):
        expected = expit(fitted @ terms)
        gradient = (having - (having + without) * expected) @ terms.T
        curvature = ((having + without) * expected * (1 - expected))[:, None] * terms @ terms.T
        step = np.linalg.solve(curvature + 1e-9 * np.eye(2), gradient[..., None])[..., 0]
        fitted += step
        if np.abs(step).max() < 1e-6:
            break
    # Where one threshold parts the two kinds, or all chances are equal, there is no slope.
    return np.where(
        (np.abs(step).max(axis=1) < 1e-3) & (np.linalg.det(curvature) > 1e-4), fitted[:, 1], np.nan
    )


@np.errstate(invalid="ignore", divide="ignore")
def resampled_calibration(predictions: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    truth, chance = truth_and_chance(predictions)
    sums = resampled_sums(
        np.column_stack([truth, chance, (chance - truth) ** 2, np.ones(len(truth))]), groups
    )
    table = pd.DataFrame(sums[:, :-1] / sums[:, -1:], columns=["prevalence", "expected", "brier"])
    return table.assign(slope=_slope(truth, chance, groups))
