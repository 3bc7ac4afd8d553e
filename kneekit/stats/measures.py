"""What each measure is called, and how its figures are written."""

import math
from dataclasses import dataclass
from typing import NamedTuple


class Measure(NamedTuple):
    name: str
    is_share: bool = False  # written in percent, and its differences in points
    digits: int = 3


MEASURES = {
    "accuracy": Measure("accuracy", True, 1),
    "precision": Measure("precision", True, 1),
    "recall": Measure("recall", True, 1),
    "f1": Measure("F1", True, 1),
    "auc": Measure("AUC"),
    "auc_upper": Measure("highest AUC of a range"),
    "qwk": Measure("quadratic kappa"),
    "mae": Measure("mean error in grades"),
    "sensitivity": Measure("sensitivity", True, 1),
    "specificity": Measure("specificity", True, 1),
    "prevalence": Measure("with osteoarthritis", True, 1),
    "oa_auc": Measure("AUC for osteoarthritis"),
    "expected": Measure("mean predicted chance", True, 1),
    "slope": Measure("calibration slope", digits=2),
    "brier": Measure("Brier score"),
    "train_seconds": Measure("seconds an epoch", digits=1),
    "support": Measure("images", digits=0),
    "images": Measure("images", digits=0),
}
# A name may end in one of these.
_KINDS = {"": "{}", "gain": "gain in {}", "sd": "SD of {} over seeds"}


def title(column: str) -> str:
    """The heading for a measure, with its unit. Any other text stays as it is."""
    name, _, kind = column.partition(" ")
    if name not in MEASURES or kind not in _KINDS:
        return column
    measure = MEASURES[name]
    return _KINDS[kind].format(measure.name) + (", points" if kind else ", %") * measure.is_share


@dataclass(frozen=True, repr=False)
class Estimate:
    """A figure and the ends of its 95% interval, if it has one. Shares are fractions, and print in percent."""

    measure: str
    value: float
    low: float = math.nan
    high: float = math.nan
    digits: int | None = None

    def _written(self, number: float) -> str:
        name, _, kind = self.measure.partition(" ")
        measure = MEASURES[name]
        digits = measure.digits if self.digits is None else self.digits
        return format(number * (100 if measure.is_share else 1), f"{'+' * (kind == 'gain')}z,.{digits}f")

    @property
    def point(self) -> str:
        return "–" if math.isnan(self.value) else self._written(self.value)

    @property
    def interval(self) -> str:
        return (
            ""
            if math.isnan(self.value + self.low)
            else f"{self._written(self.low)} to {self._written(self.high)}"
        )

    def __repr__(self) -> str:
        return self.point + f" ({self.interval})" * bool(self.interval)
