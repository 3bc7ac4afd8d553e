"""Runs that differ only in their fold and seeds are one experiment, and are scored together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneekit.config.columns import columns_text
from kneekit.config.protocol import SPLIT_TITLES
from kneekit.datasets.ids import link
from kneekit.runs.leaks import Caveat
from kneekit.runs.results import StoredRun, Table, load_runs, model_title
from kneekit.stats.intervals import estimates, over_seeds, resampled_scores, spreads, with_interval
from kneekit.stats.measures import Estimate

CHOSEN = "chosen on validation"  # In place of a model's name: whichever each run prefers.
HEADLINE = ["accuracy", "qwk", "mae"]


def _identity(run: StoredRun) -> dict[str, Any]:
    """All that the runs of an experiment share, under the words that tell a reader what differs."""
    record = run.record
    settings, made = record.settings, record.backbones
    designs = {name: design.digest for name in made if (design := made[name].design)}
    return {
        "dataset": settings.dataset,
        "images, grades or patients": (record.data.fingerprint, columns_text(settings.columns or {})),
        "protocol": settings.protocol,
        "number of folds": settings.fold and settings.fold.total,
        **{f"recipe's {name}": value for name, value in settings.fields},
        "networks or their initial weights": {
            name: (run.has_random_weights(name), designs.get(name)) for name in run.backbones
        },
        "version of kneekit": record.versions.get("kneekit"),
    }


def _seeds(run: StoredRun) -> tuple[int, int]:
    settings = run.record.settings
    return settings.seed, settings.seed_of_split


def _fold_number(run: StoredRun) -> int:
    return fold.number if (fold := run.record.settings.fold) else 0


def _tested(runs: Sequence[StoredRun]) -> frozenset[str]:
    return frozenset(image for run in runs for image in run.rows("test")["image"])


def _with_shared_groups(tables: list[pd.DataFrame], runs: Sequence[StoredRun]) -> list[pd.DataFrame]:
    """Groups that mean the same in every table, so that each resample draws the same patients for all."""
    known = pd.concat([run.split().set_index("image")["group"] for run in runs], axis=1)
    groups = known.iloc[:, 0]
    if len(runs) > 1:
        groups = link(len(known), [column for _, column in known.items()]).set_axis(known.index)
    kind = pd.CategoricalDtype(np.unique(groups[pd.concat(tables)["image"]].to_numpy()))
    return [
        table.assign(group=pd.Categorical(groups[table["image"]].to_numpy(), dtype=kind)) for table in tables
    ]


@dataclass(eq=False)
class Experiment:
    """One recipe on one dataset. Each repeat has other seeds, and holds a run for each fold."""

    repeats: list[list[StoredRun]]
    namesakes: int = 0

    @property
    def runs(self) -> list[StoredRun]:
        return [run for repeat in self.repeats for run in repeat]

    @property
    def first(self) -> StoredRun:
        return self.repeats[0][0]

    @property
    def is_pooled(self) -> bool:
        return len(self.runs) > 1

    @property
    def extent(self) -> str:
        """Such as "5 folds, 3 seeds"."""
        fold, count, numbers = self.first.record.settings.fold, len(self.repeats), self.fold_numbers
        seeds = f"{count} seed{'s' * (count > 1)}"
        if not fold:
            return seeds + (" on one split" if len(self.test_sets) == 1 else " on different splits") * (
                count > 1
            )
        if len(numbers) == fold.total:
            return f"{fold.total} folds, {seeds}"
        return f"only fold{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))} of {fold.total}, {seeds}"

    @property
    def fold_numbers(self) -> list[int]:
        return list(map(_fold_number, self.repeats[0]))

    @property
    def test_sets(self) -> set[frozenset[str]]:
        return set(map(_tested, self.repeats))

    @property
    def name(self) -> str:
        if not self.is_pooled:
            return self.first.name
        settings = self.first.record.settings
        changes = [f"{name}{value}".lower() for name, value in settings.overridden.items()]
        shown = changes if len(changes) <= 2 else [f"{len(changes)}changes"]
        stem = "-".join([settings.dataset, settings.recipe, settings.protocol, *shown])
        return f"{stem}{f' #{self.namesakes + 1}' * bool(self.namesakes)}, {self.extent}"

    def all_caveats(self) -> list[Caveat]:
        return list(dict.fromkeys(caveat for run in self.runs for caveat in run.all_caveats()))

    @property
    def caveats(self) -> str:
        return ", ".join(caveat.brief for caveat in self.all_caveats())

    @property
    def title(self) -> str:
        if not self.is_pooled:
            return self.first.title
        random = any(map(self.first.has_random_weights, self.first.backbones))
        notes = ", ".join(filter(None, [self.caveats, "some random weights" * random]))
        return self.name + f" ({notes})" * bool(notes)

    def caption(self, split: str) -> str:
        return ", ".join(filter(None, [self.name, SPLIT_TITLES[split], self.caveats]))

    def __repr__(self) -> str:
        return f"Experiment {self.title}"

    @cached_property
    def models(self) -> list[str]:
        """Those that every run has."""
        finished = [run.finished() for run in self.runs]
        return [name for name in finished[0] if all(name in some for some in finished)]

    @cached_property
    def chosen(self) -> str:
        preferred = {run.preferred for run in self.runs}
        return preferred.pop() if len(preferred) == 1 else CHOSEN

    def has_random_weights(self, model: str) -> bool:
        return any(run.has_random_weights(run.preferred if model == CHOSEN else model) for run in self.runs)

    def label(self, model: str) -> str:
        if model == CHOSEN:
            return "Each run's chosen model" + " (some with random weights)" * self.has_random_weights(model)
        return next(
            (run.label(model) for run in self.runs if run.has_random_weights(model)), model_title(model)
        )

    def predictions(self, model: str, split: str = "test") -> list[pd.DataFrame]:
        """A table for each repeat, in which each image was predicted by a model that did not train on it."""
        tables = [
            pd.concat(
                [run.predictions(run.preferred if model == CHOSEN else model, split) for run in repeat],
                ignore_index=True,
            )
            for repeat in self.repeats
        ]
        return _with_shared_groups(tables, self.runs)

    def scores(self, split: str = "test") -> pd.DataFrame:
        """Each model's mean over seeds with its 95% interval, and with several seeds their standard deviation."""
        rows = {}
        for model in dict.fromkeys([*self.models, self.chosen]):
            tables = self.predictions(model, split)
            found = estimates(tables, resampled_scores, HEADLINE)
            rows[self.label(model)] = found | (spreads(tables, HEADLINE[:2]) if len(tables) > 1 else {})
        return Table.of(pd.DataFrame.from_dict(rows, orient="index"), self.caption(split))

    def differences(self, other: "Experiment") -> list[str]:
        """Why the two are not pooled."""
        ours, theirs = _identity(self.first), _identity(other.first)
        if differing := [name for name in ours if ours[name] != theirs[name]]:
            return differing[:1] if differing[0] == "dataset" else differing
        if self.fold_numbers != other.fold_numbers:
            return ["folds that are there"]
        return ["folder only, or in how the same folds were dealt"]

    def gain_over(self, other: "Experiment") -> dict[str, Estimate] | None:
        """Of the chosen models, paired by patient. None unless both were tested on the very same images."""
        if self.first.record.data.fingerprint != other.first.record.data.fingerprint:
            return None
        if self.test_sets != other.test_sets:
            return None
        ours = self.predictions(self.chosen)
        tables = _with_shared_groups(ours + other.predictions(other.chosen), self.runs + other.runs)
        gaps = over_seeds(tables[: len(ours)], stream=1) - over_seeds(tables[len(ours) :], stream=2)
        return {f"{name} gain": Estimate(f"{name} gain", *with_interval(gaps[name])) for name in HEADLINE[:2]}


def _repeats(runs: Sequence[StoredRun]) -> list[list[StoredRun]]:
    def is_another_fold(run: StoredRun, repeat: list[StoredRun]) -> bool:
        is_alike = (
            _fold_number(run) and _seeds(run) == _seeds(repeat[0]) and _identity(run) == _identity(repeat[0])
        )
        return bool(is_alike) and _tested([run]).isdisjoint(_tested(repeat))

    repeats: list[list[StoredRun]] = []
    for run in runs:
        if (repeat := next((one for one in repeats if is_another_fold(run, one)), None)) is None:
            repeats.append(repeat := [])
        repeat.append(run)
    return [sorted(repeat, key=_fold_number) for repeat in repeats]


def pool(runs: Sequence[StoredRun | Path | str]) -> list[Experiment]:
    """The experiments that these runs make up. Runs that differ in more than fold and seeds stay apart."""
    experiments: list[Experiment] = []
    for repeat in _repeats(load_runs(runs)):
        new = Experiment([repeat])
        for old in experiments:
            is_alike = _identity(old.first) == _identity(new.first) and old.fold_numbers == new.fold_numbers
            if is_alike and _seeds(new.first) not in map(_seeds, old.runs):
                old.repeats.append(repeat)
                break
        else:
            experiments.append(new)
    for at, experiment in enumerate(experiments):
        experiment.repeats.sort(key=lambda repeat: _seeds(repeat[0]))  # The order must not move an interval.
        while experiment.is_pooled and experiment.name in [one.name for one in experiments[:at]]:
            experiment.namesakes += 1
    return experiments
