"""95% intervals from a bootstrap that draws whole patients or twin groups."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, sparray

from kneekit.config.grades import GRADE_COUNT, GRADES
from kneekit.stats.measures import Estimate
from kneekit.stats.metrics import surprises

Interval = tuple[float, float, float]  # a value, and the ends of its interval
Groups: TypeAlias = np.ndarray | pd.Series  # A categorical one also draws the groups that have no row here.
Resampler = Callable[[pd.DataFrame, Groups], pd.DataFrame]
RESAMPLES = 2000
FEWEST_GROUPS = 10  # for an interval


@functools.lru_cache(maxsize=4)
def _times_drawn(count: int, stream: int = 0) -> np.ndarray:
    """How often each resample draws each of `count` things. Row 0 is the sample itself: every one once."""
    draws = np.random.default_rng(stream).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), draws])


def resampled_sums(values: np.ndarray | sparray, groups: Groups) -> np.ndarray:
    """The sum of each column of `values` in each resample. The same groups always get the same resamples."""
    known = pd.Categorical(groups)
    members = (np.ones(len(known)), (known.codes, np.arange(len(known))))
    totals = csr_array(members, (len(known.categories), len(known))) @ values.astype(float)
    return _times_drawn(len(known.categories)) @ totals


def with_interval(resampled: np.ndarray | pd.Series) -> Interval:
    values = np.asarray(resampled)
    low, high = pd.Series(values[1:]).quantile([0.025, 0.975])
    return float(values[0]), float(low), float(high)


@np.errstate(invalid="ignore")  # A resample of a single grade has no kappa.
def resampled_scores(predictions: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Accuracy, qwk, mae and log_loss, with a row for each resample."""
    cells = np.eye(GRADE_COUNT**2)[GRADE_COUNT * predictions["grade"] + predictions["predicted"]]
    sums = resampled_sums(np.column_stack([cells, surprises(predictions)]), groups)
    means = sums / sums[:, :-1].sum(axis=1, keepdims=True)
    shares = means[:, :-1].reshape(-1, GRADE_COUNT, GRADE_COUNT)
    by_chance = shares.sum(axis=2, keepdims=True) * shares.sum(axis=1, keepdims=True)
    distance = np.abs(np.subtract.outer(GRADES, GRADES))
    kappa = 1 - np.tensordot(shares, distance**2) / np.tensordot(by_chance, distance**2)
    accuracy, mae = np.tensordot(shares, distance == 0), np.tensordot(shares, distance)
    return pd.DataFrame({"accuracy": accuracy, "qwk": kappa, "mae": mae, "log_loss": means[:, -1]})


def over_seeds(
    tables: Sequence[pd.DataFrame], scores: Resampler = resampled_scores, stream: int = 1
) -> pd.DataFrame:
    """The mean over a table, with its column `group`, for each seed. Each resample draws the seeds anew too."""
    shares = _times_drawn(len(tables), stream).T / len(tables)
    parts = (
        scores(table, table["group"]).mul(share, axis=0) for table, share in zip(tables, shares, strict=True)
    )
    return functools.reduce(pd.DataFrame.add, parts)


def estimates(
    tables: Sequence[pd.DataFrame], scores: Resampler, measures: Sequence[str]
) -> dict[str, Estimate]:
    """Without an interval where resampling cannot give one: for a few groups, or if no resample differs."""
    resampled, are_enough = over_seeds(tables, scores), tables[0]["group"].nunique() >= FEWEST_GROUPS
    found = {name: with_interval(resampled[name]) for name in measures}
    return {
        name: Estimate(name, value, low, high) if are_enough and high - low > 1e-9 else Estimate(name, value)
        for name, (value, low, high) in found.items()
    }


def spreads(tables: Sequence[pd.DataFrame], measures: Sequence[str]) -> dict[str, Estimate]:
    """Standard deviations over seeds."""
    each = pd.concat([resampled_scores(table, table["group"])[:1] for table in tables])
    return {f"{name} sd": Estimate(f"{name} sd", each[name].std()) for name in measures}


def paired(first: Sequence[pd.DataFrame], second: Sequence[pd.DataFrame], groups: np.ndarray) -> pd.DataFrame:
    """Five rows: the first's scores, the second's, their difference, and the ends of its interval.

    Each side has a table for each of its seeds. Both face the same groups, and each draws its seeds anew.
    """
    ours, theirs = (
        over_seeds([table.assign(group=groups) for table in side], stream=stream)
        for stream, side in enumerate([first, second], start=1)
    )
    gaps = {name: with_interval(ours[name] - theirs[name]) for name in ours}
    return pd.concat([ours[:1], theirs[:1], pd.DataFrame(gaps)], ignore_index=True)
