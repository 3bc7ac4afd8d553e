"""One table and one figure of a sweep: each model's scores, pooled over folds and seeds."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kneekit.config.columns import columns_text
from kneekit.config.files import inert_text, write_bytes, write_table
from kneekit.report.charts import accuracy_by_experiment
from kneekit.report.pages import write_report
from kneekit.runs.experiments import HEADLINE, Experiment, pool
from kneekit.runs.results import StoredRun
from kneekit.stats.intervals import estimates, resampled_scores
from kneekit.stats.metrics import score

MEASURES = ["accuracy", "auc", "f1", "qwk", "mae"]


def _figures(tables: list[pd.DataFrame], prefix: str) -> dict[str, float]:
    each = pd.DataFrame(map(score, tables))[MEASURES].agg(["mean", "std"])
    figures = {
        f"{name}_{statistic}": each.loc[statistic, name] for name in MEASURES for statistic in each.index
    }
    for name, found in estimates(tables, resampled_scores, HEADLINE).items():
        figures |= {f"{name}_low": found.low, f"{name}_high": found.high}
    return {prefix + name: value for name, value in figures.items()}


def _rows(experiment: Experiment) -> Iterator[dict[str, Any]]:
    settings = experiment.first.record.settings
    changes = "".join(f" {name}={value}" for name, value in settings.overridden.items())
    for model in experiment.models:
        yield {
            "dataset": inert_text(f"{settings.dataset} {columns_text(settings.columns or {})}".strip()),
            "recipe": inert_text(settings.recipe + changes),
            "protocol": settings.protocol.value,
            "caveats": experiment.caveats,
            "model": inert_text(model),
            "seeds": len(experiment.repeats),
            "random_weights": experiment.has_random_weights(model),
            **_figures(experiment.predictions(model), ""),
            "pooled": experiment.extent,
            **(
                _figures(experiment.predictions(model, "val"), "val_")
                if experiment.first.monitor == "val"
                else {}
            ),
        }


def write_summary(runs: Sequence[StoredRun], out: Path) -> str:
    """Write summary.csv, summary.png and report.html, and return the test scores as text."""
    if not (finished := [run for run in runs if run.finished()]):
        return "No model has finished, so there is no summary."
    experiments = pool(finished)
    write_table(out / "summary.csv", pd.DataFrame([row for one in experiments for row in _rows(one)]))
    write_bytes(out / "summary.png", base64.b64decode(accuracy_by_experiment(experiments).encoded))
    write_report(finished, out / "report.html")
    tables = "\n\n".join(str(one.scores()) for one in experiments)
    return f"\n{tables}\n\nSummary: {out / 'summary.csv'}, summary.png and report.html"
