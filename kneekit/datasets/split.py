"""The two protocols' splits: `clean` keeps twins and patients together, `published` does not."""

import numpy as np
import pandas as pd

from kneekit.config.errors import KneekitError, option
from kneekit.config.grades import GRADE_COUNT, GRADE_LABELS, GRADES
from kneekit.config.protocol import Fold, Protocol

SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}
SPLITS = list(SHARES)
FEWEST_TO_TRAIN_ON = 3  # of each grade: an image and the two neighbours that the paper's SMOTE wants


def deal_groups(grades: np.ndarray, groups: np.ndarray, shares: dict[str, float], seed: int) -> np.ndarray:
    """Deal whole groups to splits, largest first, each to the split that is furthest short of its grades."""
    _, group_of = np.unique(groups, return_inverse=True)
    contents = np.zeros((group_of.max() + 1, GRADE_COUNT))
    np.add.at(contents, (group_of, grades), 1)
    wanted = np.outer(list(shares.values()), np.maximum(contents.sum(axis=0), 1)) / sum(shares.values())
    held = np.zeros_like(wanted)
    dealt = np.empty(len(contents), int)
    shuffled = np.random.default_rng(seed).permutation(len(contents))
    for group in shuffled[np.argsort(-contents[shuffled].sum(axis=1), kind="stable")]:
        dealt[group] = np.argmin((held + contents[group] / 2) / wanted @ contents[group])
        held[dealt[group]] += contents[group]
    return np.array(list(shares))[dealt[group_of]]


def _clean(files: pd.DataFrame, seed: int) -> pd.Series:
    split = files["given_split"].astype(object)
    # A given split that leaks is repaired: a group stays only in the most held-out split that it touches.
    rank = split.map({name: index for index, name in enumerate(SPLITS)})
    split = split.where(rank == rank.groupby(files["group"]).transform("max"))
    given = set(files["given_split"].dropna())
    pool = split == "train" if given else np.ones(len(files), bool)
    shares = {name: share for name, share in SHARES.items() if name == "train" or name not in given}
    if pool.any():
        split[pool] = deal_groups(
            files["grade"][pool].to_numpy(), files["group"][pool].to_numpy(), shares, seed
        )
    return split


def _published(files: pd.DataFrame, seed: int) -> pd.Series:
    from sklearn.model_selection import train_test_split  # A second that other lessons need not wait.

    split = files["given_split"].astype(object).where(files["given_split"].notna(), "train")
    if not (split == "test").any():
        grades = files["grade"][split == "train"]
        try:
            _, test = train_test_split(grades.index, test_size=0.2, stratify=grades, random_state=seed)
        except ValueError as error:
            raise KneekitError(f"There are too few images to split 80/20 by grade. {error}") from error
        split[test] = "test"
    return split


def _folds(files: pd.DataFrame, total: int, seed: int) -> list[pd.Series]:
    """Every image is in one test set, whatever split the dataset gives it. The rest is dealt as usual."""
    grades, groups = files["grade"].to_numpy(), files["group"].to_numpy()
    tested_in = deal_groups(grades, groups, {str(number): 1 for number in range(total)}, seed)
    splits = [pd.Series("test", files.index, dtype=object) for _ in range(total)]
    for number, split in enumerate(splits):
        if (rest := tested_in != str(number)).any():
            shares = {name: SHARES[name] for name in ("train", "val")}
            split[rest] = deal_groups(grades[rest], groups[rest], shares, seed + 1 + number)
    return splits


def _shortage(grades: pd.Series, split: pd.Series, names: list[str]) -> str:
    for name in names:
        counts = np.bincount(grades[split == name], minlength=GRADE_COUNT)
        fewest = FEWEST_TO_TRAIN_ON if name == "train" else 1
        if short := [
            f"{counts[grade]} of grade {GRADE_LABELS[grade]}" for grade in GRADES if counts[grade] < fewest
        ]:
            return f"The {name} split would have too few images: {', '.join(short)}."
    return ""


def _fold(files: pd.DataFrame, fold: Fold, seed: int) -> pd.Series:
    for grade in set(GRADES) - set(files["grade"]):
        raise KneekitError(
            f"The dataset has no image of grade {GRADE_LABELS[grade]}, and a run needs all five."
        )
    splits = _folds(files, fold.total, seed)
    for number, split in enumerate(splits, start=1):  # All of them, or the last might fail after hours.
        if shortage := _shortage(files["grade"], split, SPLITS):
            people = files.groupby("grade")["group"].nunique()
            raise KneekitError(
                f"There are too few patients for {fold.total} folds. In fold {number}: {shortage} Grade "
                f"{GRADE_LABELS[people.idxmin()]} has {people.min()} patients or groups of twins, and each grade needs "
                f"one for every fold, and about ten in all. Add patients, or take fewer folds with {option('fold')}."
            )
    return splits[fold.number - 1]


def make_split(
    files: pd.DataFrame, protocol: Protocol | str, seed: int, fold: Fold | str | None = None
) -> pd.DataFrame:
    """The table of split.csv, from a survey's files. Images left out to repair a leak have no row."""
    is_leaky = Protocol(protocol).is_leaky
    split = (
        _fold(files, Fold.parse(fold), seed) if fold else (_published if is_leaky else _clean)(files, seed)
    )
    if shortage := _shortage(files["grade"], split, ["train", "test"] if is_leaky else SPLITS):
        raise KneekitError(
            f"{shortage} Each grade needs about ten knees that are neither twins nor of one patient."
        )
    return files[["image", "grade", "group"]].assign(split=split).dropna(ignore_index=True)


def leaked(split: pd.DataFrame) -> pd.Series:
    """For each row, whether it is held out although a twin or the same patient is in the training set."""
    return (split["split"] != "train") & split["group"].isin(split["group"][split["split"] == "train"])
