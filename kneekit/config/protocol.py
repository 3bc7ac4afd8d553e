"""The two ways to split the data and to choose on it, and folds. docs/running.md compares them."""

import re
from enum import StrEnum
from typing import Literal, NamedTuple

from kneekit.config.errors import KneekitError, option, unknown_name

SPLIT_TITLES = {"train": "training set", "val": "validation set", "test": "test set"}
MOST_FOLDS = 20


class Protocol(StrEnum):
    CLEAN = "clean"
    PUBLISHED = "published"  # our reading of the paper

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise unknown_name("protocol", str(value), cls)

    @property
    def is_leaky(self) -> bool:
        return self is Protocol.PUBLISHED

    @property
    def fitting_split(self) -> str:
        """Where a fusion that learns is fitted."""
        return "test" if self.is_leaky else "val"

    @property
    def vote_ties(self) -> Literal["lowest", "mean_score"]:
        return "lowest" if self.is_leaky else "mean_score"


class Fold(NamedTuple):
    """One of the `total` test sets of a cross-validation, counted from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, value: object) -> "Fold":
        text = "/".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        found = re.fullmatch(r"\s*(\d{1,9})\s*(?:/|of)\s*(\d{1,9})\s*", text)
        if not found:
            raise KneekitError(
                f"A fold is text such as {option('fold', '2/5')}, the second of five; got {text}."
            )
        fold = cls(*map(int, found.groups()))
        if not (1 <= fold.number <= fold.total and 2 <= fold.total <= MOST_FOLDS):
            raise KneekitError(
                f"There is no fold {fold}. In K/N, N is from 2 to {MOST_FOLDS}, and K from 1 to N."
            )
        return fold

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"
