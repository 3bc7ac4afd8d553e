"""Several runs side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kneekit.config.protocol import SPLIT_TITLES
from kneekit.report.claims import headline_fusion
from kneekit.report.paper import paper_dataset, paper_scores
from kneekit.runs.experiments import HEADLINE, Experiment
from kneekit.runs.results import StoredRun
from kneekit.stats.intervals import estimates, resampled_scores, spreads
from kneekit.stats.measures import Estimate


def held_out_accuracies(runs: Sequence[StoredRun], *fusions: str) -> pd.DataFrame:
    """Accuracy on each run's monitored split: of its best backbone, and of those fusions that it has."""
    rows = []
    for run in runs:
        best = run.best_backbone
        scores = run.measures([best, *run.finished(fusions)], run.monitor)["accuracy"]
        rows.append({"scored on": SPLIT_TITLES[run.monitor], **scores.rename({best: "best backbone"})})
    return pd.DataFrame(rows, index=[run.title for run in runs]).round(3)


def final_scores(runs: Sequence[StoredRun], model: str | None = None) -> pd.DataFrame:
    """Test scores with 95% intervals: of `model`, or else of the model that each run chose beforehand."""
    rows = []
    for run in runs:
        run.check_known(shown := model or run.preferred)
        scores = run.intervals([shown]).loc[shown, ["accuracy", "accuracy gain", "qwk", "mae"]]
        claimed = paper_scores(paper_dataset(run))["accuracy"].get(shown, np.nan)
        ours = {name: Estimate(name, *interval) for name, interval in scores.items()}
        rows.append({"model": run.label(shown), "paper": Estimate("accuracy", claimed, digits=2)} | ours)
    return pd.DataFrame(rows, index=[run.title for run in runs])


def headlines(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """The README's rows: the paper's recipe with the paper's best fusion, and ours with the model that it chose."""
    rows = []
    for run in runs:
        settings = run.record.settings
        model = headline_fusion(settings.dataset) if settings.recipe == "paper" else run.preferred
        scores, is_leaky = final_scores([run], model).iloc[0], settings.protocol.is_leaky
        leak = " (leaky)" if is_leaky else " (cropped twins leak)" * bool(run.patients.leaked_test)
        rows.append(
            {"dataset": settings.dataset, "recipe": settings.recipe, "protocol": settings.protocol + leak}
            | {"model": scores["model"].lower(), "the paper, %": scores["paper"] if is_leaky else ""}
            | scores[["accuracy", "qwk"]].to_dict()
        )
    return pd.DataFrame(rows).set_index(["dataset", "recipe", "protocol"])


def headline_runs(runs: Sequence[StoredRun]) -> list[StoredRun]:
    return [run for run in runs if run.record.settings.recipe != "quick"]


def replication_in_a_sentence(runs: Sequence[StoredRun]) -> str:
    table, parts = headlines([run for run in runs if run.record.settings.recipe == "paper"]), []
    for dataset, rows in table.groupby("dataset", sort=False):
        leaky, clean = (
            rows[rows.index.get_level_values("protocol").str.startswith(name)].iloc[0]
            for name in ("published", "clean")
        )
        parts.append(
            f"on {dataset} the paper claims {leaky['the paper, %']}% accuracy, and we get "
            f"{leaky['accuracy'].point}% with its leaks and {clean['accuracy'].point}% without"
        )
    return f"O{'; '.join(parts)[1:]}."


def results(experiments: Sequence[Experiment]) -> pd.DataFrame:
    """Each experiment's chosen model on its test images."""
    rows = {}
    for one in experiments:
        tables = one.predictions(one.chosen)
        rows[one.title] = {
            "model": one.label(one.chosen),
            **estimates(tables, resampled_scores, HEADLINE[:2]),
        }
        rows[one.title] |= spreads(tables, HEADLINE[:1]) if len(tables) > 1 else {}
    return pd.DataFrame.from_dict(rows, orient="index")


def contrasts(experiments: Sequence[Experiment]) -> pd.DataFrame:
    """Each later experiment beside an earlier one: the first with the same test images, or else the same dataset."""
    rows: dict[str, dict[str, Any]] = {}
    for at, one in enumerate(experiments[1:], start=1):
        earlier = sorted(experiments[:at], key=lambda other: "dataset" in one.differences(other))
        gains = ((other, gain) for other in earlier if (gain := one.gain_over(other)))
        other, compared = next(gains, (earlier[0], None))
        differences = one.differences(other)
        listed = ", ".join(differences[:4]) + f", and {len(differences) - 4} more" * (len(differences) > 4)
        rows[one.name] = {"beside": other.name, "not pooled: they differ in the": listed}
        rows[one.name] |= {"accuracy gain": "not compared: other test images"} | (compared or {})
    return pd.DataFrame.from_dict(rows, orient="index")


def runs_of(experiment: Experiment) -> pd.DataFrame:
    rows: dict[str, dict[str, Any]] = {}
    for run in experiment.runs:
        settings, table = run.record.settings, run.predictions(run.preferred, "test")
        seeds = f"{settings.seed} and {settings.seed_of_split}"
        rows[run.name] = {"fold": str(settings.fold or "–"), "seed and split seed": seeds}
        rows[run.name] |= {"chosen model": run.label(run.preferred), "images": len(table)}
        rows[run.name] |= estimates(
            [table.assign(group=run.rows("test")["group"])], resampled_scores, HEADLINE[:2]
        )
    return pd.DataFrame.from_dict(rows, orient="index")


def split_table(run: StoredRun) -> pd.DataFrame:
    split = run.split()
    counts = pd.crosstab(split["split"], split["grade"], margins=True, margins_name="all")
    counts = counts.map(lambda count: Estimate("images", count)).rename(
        columns=lambda grade: f"grade {grade}"
    )
    return (
        counts.rename(columns={"grade all": "all"})
        .filter([*SPLIT_TITLES, "all"], axis=0)
        .rename(index=SPLIT_TITLES)
        .rename_axis(index=None)
    )
