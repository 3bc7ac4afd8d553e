"""The paper's tables, and a run's figures beside them."""

import shlex
from collections.abc import Iterable

import pandas as pd

from kneekit.config.backbones import BACKBONES, PAPER_BACKBONES
from kneekit.config.columns import columns_text
from kneekit.config.errors import unknown_name
from kneekit.config.files import DATA
from kneekit.config.recipe import BUILT_IN, NAMED_DATASETS
from kneekit.runs.results import StoredRun
from kneekit.stats.fusions import FUSIONS
from kneekit.stats.measures import Estimate
from kneekit.stats.metrics import per_grade

IMAGES = {"digital": 1650, "oai": 8260}
MEASURES = ["accuracy", "auc", "precision", "recall", "f1"]


def load_table(name: str) -> pd.DataFrame:
    """A table that ships in data/: "paper/summary" and the paper's others, "deviations", "ablation" and so on."""
    shipped = [*DATA.glob("*.csv"), *DATA.glob("paper/*.csv"), *DATA.glob("models/*.csv")]
    tables = {path.relative_to(DATA).with_suffix("").as_posix(): path for path in sorted(shipped)}
    if name not in tables:
        raise unknown_name("table", name, tables)
    return pd.read_csv(tables[name])


def in_table_order(models: Iterable[str]) -> list[str]:
    """Each once: the kit's backbones, the fusions, and then the user's own."""
    places = {name: at for at, name in enumerate([*BACKBONES, *FUSIONS])}
    return sorted(dict.fromkeys(models), key=lambda model: places.get(model, len(places)))


def paper_scores(dataset: str | None) -> pd.DataFrame:
    """Its Table 6 or 7, by model. Empty for a dataset that it does not use."""
    summary = load_table("paper/summary")
    return summary[summary["dataset"] == dataset].set_index("model").drop(columns="dataset")


def paper_dataset(run: StoredRun) -> str | None:
    """`digital` or `oai` if the run has all of it. Anyone's folder may carry such a name."""
    record = run.record
    name = record.settings.dataset
    return name if IMAGES.get(name) == record.data.images else None


def follows_the_paper(run: StoredRun) -> bool:
    """Whether the run has one of the paper's datasets, its recipe unchanged, and no other networks than its five."""
    record = run.record
    networks = {*run.backbones, *(member for members in record.fusions.values() for member in members)}
    is_unchanged = record.settings.recipe == "paper" and not (
        record.settings.overridden or record.settings.fold
    )
    return paper_dataset(run) is not None and is_unchanged and networks <= set(PAPER_BACKBONES)


def _side_by_side(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    sides = {"ours": ours, "paper": theirs}
    return pd.DataFrame(
        {(name, side): table[name] for name in ours for side, table in sides.items()}, ours.index
    )


def beside_the_paper(run: StoredRun) -> pd.DataFrame:
    """Tables 6 and 7: the run's test scores and the paper's. A model that was not run keeps its row."""
    models, theirs = run.finished(), paper_scores(paper_dataset(run))
    ours = run.measures(models, "test")[MEASURES]
    ours["train_seconds"] = [round(run.epoch_seconds(model), 1) for model in models]
    ours = ours.reindex(in_table_order([*models, *theirs.index]))
    table = _side_by_side(ours, theirs)
    gaps = (ours["accuracy"] - theirs["accuracy"]).map(lambda gap: Estimate("accuracy gain", gap, digits=2))
    table.insert(2, ("accuracy", "points apart"), gaps)
    labels = [run.label(model) + ("" if model in models else " (not run)") for model in table.index]
    return table.set_axis(labels).rename_axis(columns=[run.caption("test"), None]).round(4)


def grades_beside_the_paper(run: StoredRun, model: str) -> pd.DataFrame:
    """Tables 3 and 4, which the paper gives for `digital` only."""
    printed = load_table("paper/per_class")
    theirs = printed[(printed["dataset"] == paper_dataset(run)) & (printed["model"] == model)].set_index(
        "row"
    )
    if theirs.empty:
        return run.per_grade(model, "test")
    table = _side_by_side(per_grade(run.predictions(model, "test")).drop(columns="support"), theirs)
    return table.rename_axis(columns=[run.caption("test"), None]).round(3)


def beside_prior_work(runs: list[StoredRun]) -> pd.DataFrame:
    """Table 8, and below it each run on one of its datasets."""
    ours = [
        {
            "study": f"{run.title}: {run.label(model)}",
            "dataset": dataset,
            **run.measures([model], "test").iloc[0],
        }
        for run in runs
        if (dataset := paper_dataset(run)) and (model := run.preferred)
    ]
    printed = load_table("paper/prior_work").replace({"Current research": "The paper"})
    table = pd.concat([printed, pd.DataFrame(ours, columns=printed.columns).dropna(axis=1, how="all")])
    return (
        table.set_index("study")
        .rename_axis(None)
        .sort_values("dataset", ascending=False, kind="stable")
        .round(3)
    )


def command_for_missing(run: StoredRun) -> str:
    """The command that repeats or completes a run with every backbone. Empty if it has them all."""
    if set(run.backbones) >= set(PAPER_BACKBONES):
        return ""
    settings = run.record.settings
    flags = {
        "dataset": settings.dataset if settings.dataset in NAMED_DATASETS else "PATH",
        "recipe": settings.recipe if settings.recipe in BUILT_IN else "FILE.toml",
        "columns": columns_text(settings.columns or {}),
        "protocol": settings.protocol,
        "seed": str(settings.seed),
        "split-seed": str(settings.split_seed) * (settings.split_seed is not None),
        "fold": str(settings.fold or ""),
        "override": ",".join(f"{name}={value}" for name, value in settings.overridden.items()),
        "backbones": "all",
    }
    return shlex.join(
        ["kneekit", "run", *(word for name, value in flags.items() if value for word in (f"--{name}", value))]
    )
