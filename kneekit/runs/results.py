"""What a stored run can tell without its images: scores, intervals, comparisons, and its networks' answers."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneekit.config.backbones import BACKBONES
from kneekit.config.errors import KneekitError, note, unknown_name
from kneekit.config.files import inert_text, write_table
from kneekit.config.protocol import SPLIT_TITLES
from kneekit.datasets.ids import link
from kneekit.runs.folder import REFERENCES, RunFolder
from kneekit.runs.leaks import Caveat, caveats_of, patients_by_names
from kneekit.runs.record import ALL_MODELS, RANDOM, Patients
from kneekit.stats.fusions import FUSIONS, deal_folds
from kneekit.stats.intervals import paired, resampled_scores, with_interval
from kneekit.stats.measures import Estimate
from kneekit.stats.metrics import per_grade, score, surprises


def model_title(model: str) -> str:
    if model in FUSIONS:
        return model.replace("_", " ").capitalize()
    return BACKBONES[model].title if model in BACKBONES else model


class Table(pd.DataFrame):
    """Scores with their caption in the corner, so that they cannot be shown without it. It prints whole."""

    @classmethod
    def of(cls, scores: pd.DataFrame, caption: str) -> "Table":
        return cls(scores.round(3).rename_axis(columns=caption))

    def __repr__(self) -> str:
        return f"{self.columns.name}\n{self.rename_axis(columns=None).to_string(na_rep='')}"


@dataclass(frozen=True, eq=False)
class Answers:
    """What a model or a trial said of held-out images: a table of predictions, with groups, for each seed."""

    label: str
    source: str  # the run, with its caveats
    tables: list[pd.DataFrame]


class StoredRun(RunFolder):
    @cached_property
    def _patients_by_names(self) -> Patients:
        return patients_by_names(self.split())

    @property
    def patients(self) -> Patients:
        """Where the patients' ids came from, and how many held-out images have a relative in training."""
        return self.record.data.patients or self._patients_by_names

    def all_caveats(self) -> list[Caveat]:
        settings = self.record.settings
        return caveats_of(settings.dataset, settings.protocol, self.patients, bool(settings.fold))

    @property
    def caveats(self) -> str:
        return ", ".join(caveat.brief for caveat in self.all_caveats())

    def caption(self, split: str | None = None) -> str:
        """What every figure and table says of where its numbers come from."""
        parts = ["reference " * self.is_reference + self.name, split and SPLIT_TITLES[split], self.caveats]
        return ", ".join(filter(None, parts))

    @property
    def title(self) -> str:
        """The run's name among others, with all that a reader must know."""
        random = any(map(self.has_random_weights, self.backbones))
        notes = ", ".join(filter(None, [self.caveats, "some random weights" * random]))
        return "reference " * self.is_reference + self.name + (f" ({notes})" if notes else "")

    def __repr__(self) -> str:
        return f"Run {self.title}: {', '.join(self.finished()) or 'no model yet'}"

    def has_random_weights(self, model: str) -> bool:
        """Whether a backbone, or any member of a fusion, started from random weights."""
        record = self.record
        members = record.fusions.get(model, [model])
        return any(made.weights == RANDOM for name, made in record.backbones.items() if name in members)

    def label(self, model: str) -> str:
        """A model's name for tables and figures, which owns up to random initial weights."""
        remark = " (a member has random weights)" if model in FUSIONS else " (random weights)"
        return model_title(model) + remark * self.has_random_weights(model)

    def check_trained(self) -> None:
        if not self.finished():
            raise self._lacks("trained backbone", "`kneekit run` trains some.")

    def ranked(self, models: Sequence[str] | None = None) -> list[str]:
        """The backbones, or `models`, best first: by accuracy on the monitored split, and then by log loss."""
        monitor = self.monitor

        def badness(model: str) -> tuple[float, float]:
            table = self.predictions(model, monitor)
            return (table["grade"] != table["predicted"]).sum(), surprises(table).mean()

        return sorted(self.backbones if models is None else models, key=badness)

    @property
    def best_backbone(self) -> str:
        """In a run that holds only predictions from elsewhere, the best of those."""
        self.check_trained()
        return self.ranked(self.backbones or self.finished())[0]

    def _best_of_all(self) -> str | None:
        # Predictions from elsewhere cannot grade a new image, and may have been fitted on the validation set.
        backbones, members = self.backbones, self.record.fusions
        fusions = [name for name in self.finished(FUSIONS) if set(members.get(name, ())) <= set(backbones)]
        return next(iter(self.ranked([*backbones, *fusions])), None)

    @property
    def preferred(self) -> str:
        """The model that a run stands by: its best on the monitored split, backbone or fusion."""
        record = self.record
        if record.preferred:
            # The choice rests on these, so without one of them no other model may stand in.
            for model in {record.preferred, *record.fusions.get("score_fusion", [])} & {*self.made_here}:
                self.check("predictions", model)
        return record.preferred or self._best_of_all() or self.best_backbone

    def folds(self, split: str) -> np.ndarray:
        """A number from 0 to 4 for each of `rows(split)`: the folds that the run's own learners are scored by."""
        rows = self.rows(split)
        return deal_folds(rows["grade"].to_numpy(), rows["group"].to_numpy(), self.record.settings.seed)

    def measures(self, models: Sequence[str], split: str) -> pd.DataFrame:
        """Unrounded, and by the models' names."""
        return pd.DataFrame([score(self.predictions(model, split)) for model in models], index=list(models))

    def note_left_out(self) -> None:
        for error in self.left_out():
            note(f"{error.path} is left out: {error.reason}.")

    def scores(self, *models: str, split: str | None = None) -> pd.DataFrame:
        """Of the named models or of all, on the monitored split unless another is named."""
        split = split or self.monitor
        if not models:
            self.note_left_out()
        return Table.of(
            self.measures(models or self.finished(), split).rename(index=self.label), self.caption(split)
        )

    def per_grade(self, model: str, split: str | None = None) -> pd.DataFrame:
        split = split or self.monitor
        title = f"{self.label(model)}, {self.caption(split)}"
        return Table.of(per_grade(self.predictions(model, split)), title)

    def resampled(self, model: str) -> pd.DataFrame:
        """Test scores in each resample. All of a run's models face the same ones."""
        return resampled_scores(self.predictions(model, "test"), self.rows("test")["group"].to_numpy())

    def intervals(self, models: Sequence[str] = ()) -> pd.DataFrame:
        """Each model's test scores as (value, low, high), and its gains over the best backbone, pair by pair."""
        resampled = {model: self.resampled(model) for model in models or self.finished()}
        best, table = self.resampled(self.best_backbone), {}
        for name in "accuracy", "qwk", "mae":
            table[name] = [with_interval(one[name]) for one in resampled.values()]
            table[f"{name} gain"] = [with_interval(one[name] - best[name]) for one in resampled.values()]
        return pd.DataFrame(table, index=list(resampled)).drop(columns="mae gain")

    def interval_table(self) -> pd.DataFrame:
        table = self.intervals().apply(lambda column: column.map(lambda one: Estimate(column.name, *one)))
        table.loc[self.best_backbone, table.columns.str.endswith("gain")] = "–"
        return Table.of(table.rename(index=self.label), self.caption("test"))

    def answers(self, model: str) -> Answers:
        """A model's predictions, for another run's `compare`."""
        table = self.predictions(model).assign(group=self.rows("val", "test")["group"])
        return Answers(self.label(model), self.caption(), [table])

    def compare(self, first: str | Answers, second: str | Answers, split: str | None = None) -> pd.DataFrame:
        """Both scores, and the first's lead with its 95% interval: paired, and by whole patients and twin groups."""
        if not all(isinstance(one, str | Answers) for one in (first, second)):
            raise KneekitError(
                "Compare a model's name, `other_run.answers(name)`, or what `run_trial` returns."
            )
        split = split or self.monitor
        self.rows(split)
        sides = [self.answers(one) if isinstance(one, str) else one for one in (first, second)]
        tables = [[one[one["split"] == split].set_index("image") for one in side.tables] for side in sides]
        shared = tables[0][0].index.intersection(tables[1][0].index)
        ours, theirs = ([one.loc[shared].reset_index() for one in some] for some in tables)
        if shared.empty or not ours[0]["grade"].equals(theirs[0]["grade"]):
            problem = "share no image" if shared.empty else "have other grades for the same images"
            raise KneekitError(
                f"In the {SPLIT_TITLES[split]}, {sides[0].label} and {sides[1].label} {problem}."
            )
        groups = link(len(shared), [ours[0]["group"], theirs[0]["group"]]).to_numpy(int)
        source = self.caption()
        labels = [side.label + f" of {side.source}" * (side.source != source) for side in sides]
        table = paired(ours, theirs, groups).set_axis([*labels, "difference", "95% low", "95% high"])
        counted = f"{len(shared):,} images in {len(set(groups)):,} groups"
        return Table.of(table, f"{self.caption(split)}; {counted}")

    def epoch_seconds(self, model: str) -> float:
        """The median, which leaves out the first epoch's start-up."""
        return self.history(model)["train_seconds"].median() if self.has_history(model) else np.nan

    def has_history(self, model: str) -> bool:
        return model in self.made_here and self.file("history", model).exists()

    def refresh_metrics(self) -> None:
        """Rewrite metrics.csv and the preferred model from the predictions that there are."""
        with self.editing() as record:
            models = self.finished()
            table = self.measures(models, "test").assign(
                train_seconds=[self.epoch_seconds(model) for model in models],
                label=[inert_text(self.label(model)) for model in models],
                caveats=self.caveats,
            )
            write_table(self.path / "metrics.csv", table.rename(index=inert_text).reset_index(names="model"))
            # A run that chose among its fusions alone keeps that choice, until it gains a model.
            if record.preferred_among or not record.preferred:
                record.preferred, record.preferred_among = self._best_of_all(), ALL_MODELS

    def model(self, name: str) -> Any:
        """A trained network, as a keras.Model."""
        if not self.file("models", name).exists():
            self.check_known(name)
            if name not in self.backbones and not self.has_history(name):
                raise KneekitError(f"{name} has predictions, but is not a network.")
        path = self.check("models", name)
        from kneekit.models import keras

        try:
            return keras.saving.load_model(path, compile=False, safe_mode=True)
        except (TypeError, ValueError) as error:
            raise KneekitError(
                f"{path} cannot be loaded. If it has a layer of your own, use kneekit from Python after importing "
                f"that layer, since no code is run from a file. Keras says: {str(error)[:200]}"
            ) from error


def reference_runs(*names: str) -> list[StoredRun]:
    """The named reference runs, or all of them. They hold predictions, and no models or images."""
    # Within a dataset and recipe, `published` comes first: it is the paper's own.
    records = sorted(
        REFERENCES.glob("*/run.json"), key=lambda path: path.parent.name.replace("published", "")
    )
    known = {record.parent.name: StoredRun(record.parent) for record in records}
    for name in set(names) - known.keys():
        raise unknown_name("reference run", name, known)
    return [known[name] for name in names or known]


def load_run(source: Path | str) -> StoredRun:
    """A run folder by its path, or a reference run by its name. It needs no images."""
    named = {run.name: run for run in reference_runs()}
    run = named[str(source)] if source in named and not Path(source).exists() else StoredRun(source)
    if not run.exists:
        raise KneekitError(
            f"{source} is not a run folder: it has no run.json. The reference runs are {', '.join(named)}."
        )
    return run


def load_runs(sources: Iterable[StoredRun | Path | str]) -> list[StoredRun]:
    """Each run once, checked, and under a name of its own."""
    runs: dict[Path, StoredRun] = {}
    for source in sources:
        run = copy.copy(source) if isinstance(source, StoredRun) else load_run(source)
        run.check_trained()
        for model in run.finished():
            run.predictions(model)
        if (path := run.path.resolve()) not in runs:
            namesakes = sum(other.name == path.name for other in runs)
            run.name = path.name + f" #{namesakes + 1}" * bool(namesakes)
            runs[path] = run
    if not runs:
        raise KneekitError("Name at least one run.")
    return list(runs.values())
