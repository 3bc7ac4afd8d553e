"""A run's results as tables, computed from its prediction and history files."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kneekit.evaluation.metrics import log_loss, per_grade, score
from kneekit.files import DATA, write_table
from kneekit.grades import PROBABILITY_COLUMNS
from kneekit.runs import FUSION_LESSONS, RunFolder

SPLIT_TITLES = {"train": "training set", "val": "validation set", "test": "test set"}
RESAMPLES = 2000


def caption(run: RunFolder, split: str) -> str:
    return ", ".join(filter(None, [SPLIT_TITLES[split], run.caveats]))


def ranked(run: RunFolder, models: Sequence[str]) -> list[str]:
    """Best first, by accuracy on the monitored split; log loss settles a tie."""
    monitor = run.monitor

    def badness(model: str) -> tuple[float, float]:
        table = run.predictions(model, monitor)
        errors = (table["grade"] != table["predicted"]).sum()
        return errors, log_loss(table["grade"].to_numpy(), table[PROBABILITY_COLUMNS].to_numpy())

    return sorted(models, key=badness)


def scores(run: RunFolder, split: str, models: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([score(run.predictions(model, split)) for model in models], index=list(models))


def epoch_seconds(run: RunFolder, model: str) -> float:
    """The median, which leaves out the first epoch's start-up."""
    return run.history(model)["train_seconds"].median() if run.file("history", model).exists() else np.nan


def refresh_metrics(run: RunFolder) -> None:
    """Rewrite metrics.csv and the preferred fusion from the predictions that there are."""
    with run.shared_files():
        models = run.finished()
        table = scores(run, "test", models).assign(
            train_seconds=[epoch_seconds(run, model) for model in models],
            label=[run.label(model) for model in models],
            caveats=run.caveats,
        )
        write_table(run.path / "metrics.csv", table.reset_index(names="model"))
        fusions = ranked(run, run.finished(tuple(FUSION_LESSONS)))
        run.write_record(run.record | {"preferred": next(iter(fusions), None)})


def _labelled(run: RunFolder, table: pd.DataFrame, split: str) -> pd.DataFrame:
    """The caption goes in the table's corner, so that it cannot be shown without it."""
    return table.rename(index=run.label).rename_axis(columns=caption(run, split)).round(3)


def score_table(
    run: RunFolder, models: Sequence[str] | None = None, split: str | None = None
) -> pd.DataFrame:
    """The finished ones among `models`, on the monitored split unless another is named."""
    split = split or run.monitor
    return _labelled(
        run, scores(run, split, run.finished() if models is None else run.finished(models)), split
    )


def grade_table(run: RunFolder, model: str, split: str | None = None) -> pd.DataFrame:
    split = split or run.monitor
    title = f"{run.label(model)}, {caption(run, split)}"
    return per_grade(run.predictions(model, split)).rename_axis(columns=title).round(3)


def resampled_accuracies(run: RunFolder, models: Sequence[str]) -> pd.DataFrame:
    """Test accuracy on the same bootstrap samples for every model. Whole patients or twin groups are drawn."""
    groups = run.rows("test")["group"].to_numpy()
    tables = {model: run.predictions(model, "test") for model in models}
    right = pd.DataFrame(
        {model: table["grade"] == table["predicted"] for model, table in tables.items()}
    ).groupby(groups)
    sizes = right.size().to_numpy()
    draws = np.random.default_rng(0).multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), RESAMPLES)
    return pd.DataFrame(
        draws.astype(float) @ right.sum().to_numpy(float) / (draws @ sizes)[:, None], columns=list(models)
    )


def accuracy_intervals(run: RunFolder) -> pd.DataFrame:
    """Each model's test accuracy, and its gain over the backbone that validation ranks first, with 95% intervals."""
    models, best = run.finished(), ranked(run, run.trained_backbones())[0]
    accuracy, resampled = scores(run, "test", models)["accuracy"], resampled_accuracies(run, models)
    gains = resampled.sub(resampled[best], axis=0)
    table = {
        "accuracy": accuracy,
        "low": resampled.quantile(0.025),
        "high": resampled.quantile(0.975),
        "gain": accuracy - accuracy[best],
        "gain_low": gains.quantile(0.025),
        "gain_high": gains.quantile(0.975),
    }
    return _labelled(run, pd.DataFrame(table), "test")


def paper_table(name: str) -> pd.DataFrame:
    """One of the paper's tables: summary, per_class, backbones or prior_work."""
    return pd.read_csv(DATA / "paper" / f"{name}.csv")


def beside_the_paper(run: RunFolder) -> pd.DataFrame:
    """Test accuracy and AUC next to the paper's on both of its datasets."""
    table = scores(run, "test", run.finished())[["accuracy", "auc"]]
    for dataset, paper in paper_table("summary").set_index("model").groupby("dataset"):
        table = table.join(paper[["accuracy", "auc"]].add_prefix(f"paper, {dataset}: "))
    return _labelled(run, table, "test")
