"""External validation: a run, or the shipped grader, on every image of a graded dataset."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kneekit.config.errors import KneekitError, note, option, unknown_name
from kneekit.config.files import check_replaceable, inert_text, write_table
from kneekit.config.grades import PROBABILITY_COLUMNS
from kneekit.config.settings import Settings
from kneekit.datasets.covariates import read_covariates
from kneekit.datasets.dataset import Dataset, open_dataset
from kneekit.datasets.overlap import PATIENT, TWIN, Overlap, find_overlap
from kneekit.grading.grader import Grader, is_run
from kneekit.grading.shipped import SEEN_IN_DIGITAL
from kneekit.report.html import check_page_replaceable, write_page
from kneekit.report.pages import Names
from kneekit.report.sheet import Sheet, check_outputs
from kneekit.report.study import Study, main_scores
from kneekit.runs.folder import RunFolder
from kneekit.runs.leaks import SYNTHETIC
from kneekit.runs.results import StoredRun, Table, reference_runs
from kneekit.runs.source import images_of
from kneekit.stats.measures import Estimate

COMMAND = "kneekit evaluate"
PREDICTIONS = [
    "image",
    "grade",
    *PROBABILITY_COLUMNS,
    "predicted",
    "turned_away",
    "several_knees",
    "shared",
    "group",
    "note",
]
HEADLINE = "headline"
_METRICS_START = "subset,model,images"
_SHIPPED_SPLIT = "oai-tuned-clean"  # This reference run has oai's own split, as the shipped grader does.


def _chosen_rows(dataset: Dataset, split: str, run: StoredRun | None) -> pd.Index:
    table = dataset.table
    if split == "all":
        return table.index
    if split != "test":
        raise unknown_name("split", split, ["all", "test"])
    if run and run.record.data.fingerprint == dataset.fingerprint:
        return table.index[table["image"].isin(run.rows("test")["image"])]
    if not (is_test := table["given_split"] == "test").any():
        raise KneekitError(
            f"This dataset has no test set of its own. Score all of it with {option('split', 'all')}."
        )
    return table.index[is_test]


def _training_data(
    run: StoredRun | None, trained_on: Path | str | None, data_dir: Path | None
) -> tuple[pd.Series, Dataset | None, str]:
    """The names of the images that the model learned from or was chosen on; their dataset, or why it is missing."""
    trained = run or reference_runs(_SHIPPED_SPLIT)[0]
    learned = trained.rows("train", "val")["image"]
    try:
        return learned, images_of(trained, trained_on, data_dir), ""
    except KneekitError as error:
        if trained_on:
            raise
        return learned, None, str(error)


def _answers(grader: Grader, paths: list[Path]) -> Iterator[dict[str, Any]]:
    for films in grader.films(paths, only_one=True):
        for sight in (film.sights[0] for film in films):
            row = {"turned_away": sight.grade is None, "several_knees": sight.of_several, "note": sight.note}
            if sight.answer:
                row |= dict(zip(PROBABILITY_COLUMNS, sight.answer[0], strict=True), predicted=sight.answer[1])
            yield row


def _predictions(grader: Grader, dataset: Dataset, rows: pd.Index, overlap: Overlap) -> pd.DataFrame:
    table = dataset.table.loc[rows, ["image", "grade"]].reset_index(drop=True)
    table = table.join(pd.DataFrame(_answers(grader, dataset.paths(table["image"])))).join(
        overlap.table, on="image"
    )
    table = table.reindex(columns=PREDICTIONS).fillna({"shared": ""})
    return table.astype({"predicted": "Int64", "group": "Int64"})


def _subsets(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    answered = table.dropna(subset="predicted").astype({"predicted": int, "group": int})
    new = answered[answered["shared"] == ""]
    subsets = {
        HEADLINE: new,
        "of those, graded": new[~new["turned_away"]],
        "of those, turned away": new[new["turned_away"]],
        "of those, with several knees": new[new["several_knees"]],
        "left out: shared with training": answered[answered["shared"] != ""],
    }
    return {name: rows for name, rows in subsets.items() if len(rows)}


def _check_something_is_new(overlap: Overlap) -> None:
    shared = overlap.table["shared"]
    if (shared != "").all():
        advice = f" If equal ids are other people there, say so with {option('unrelated_ids', True)}."
        raise KneekitError(
            f"Nothing is left to score: of {len(shared):,} images, {(shared == TWIN).sum():,} are twins of training "
            f"images, and the others share a patient with them.{advice * bool((shared == PATIENT).any())}"
        )


def _caveats(grader: Grader, source: str, overlap: Overlap, unchecked: str) -> list[str]:
    found = {
        SYNTHETIC.brief: source == "phantom",
        grader.judge.caveat: bool(grader.judge.caveat),
        "not checked for twins of training images": bool(unchecked),
        "patients not compared with training": not overlap.ids_compared,
    }
    return [words for words, holds in found.items() if holds]


def _metrics(scores: dict[str, dict[str, Estimate]], model: str, caveats: str) -> pd.DataFrame:
    rows = []
    for subset, found in scores.items():
        row: dict[str, Any] = {"subset": subset, "model": inert_text(model), "images": found["images"].value}
        for name, one in found.items():
            row |= (
                {name: one.value, f"{name}_low": one.low, f"{name}_high": one.high}
                if name != "images"
                else {}
            )
        rows.append(row | {"caveats": caveats})
    return pd.DataFrame(rows)


def _check_out(out: Path, csv: Path | None, figures: Path | None) -> None:
    if out.is_file() or is_run(out):
        raise KneekitError(
            f"{out} is a {'file' if out.is_file() else 'run'}. Give {option('out')} a folder of its own."
        )
    if csv and csv.resolve() in [(out / name).resolve() for name in ("predictions.csv", "metrics.csv")]:
        raise KneekitError(f"{csv} is written anyway. Give {option('csv')} another name.")
    check_replaceable(out / "predictions.csv", ",".join(PREDICTIONS), COMMAND)
    check_replaceable(out / "metrics.csv", _METRICS_START, COMMAND)
    check_page_replaceable("evaluation", out / "report.html", COMMAND)
    check_outputs(out / "report.html", csv, figures, COMMAND)


def evaluate(
    run: RunFolder | Path | str | None = None,
    *,
    dataset: Path | str,
    out: Path | str,
    data_dir: Path | str | None = None,
    split: str = "all",
    columns: Any = None,
    by: Names = None,
    reader: Names = None,
    trained_on: Path | str | None = None,
    unrelated_ids: bool = False,
    csv: Path | str | None = None,
    figures: Path | str | None = None,
) -> pd.DataFrame:
    """Write predictions.csv, metrics.csv and report.html into `out`, and return the scores, the headline first."""
    out = Path(out)
    data_dir, csv, figures = (Path(path) if path else None for path in (data_dir, csv, figures))
    _check_out(out, csv, figures)
    grader, images = Grader(run), open_dataset(dataset, data_dir, columns)
    covariates, rows = read_covariates(images, by, reader), _chosen_rows(images, split, grader.judge.run)
    learned, source, unchecked = _training_data(grader.judge.run, trained_on, data_dir)
    overlap = find_overlap(images, rows, learned, source, same_ids=not unrelated_ids)
    if unchecked and not grader.judge.run:  # These twins are known without oai's images.
        is_known = overlap.table.index.map(lambda image: Path(image).stem).isin(
            pd.read_csv(SEEN_IN_DIGITAL)["image"]
        )
        overlap.table.loc[is_known, "shared"] = TWIN
    _check_something_is_new(overlap)
    table = _predictions(grader, images, rows, overlap)
    if HEADLINE not in (subsets := _subsets(table)):
        raise KneekitError(f"No image got an answer. The first says: {table['note'][0]}.")

    name, caveats = (
        Settings(dataset=str(dataset)).dataset_name,
        ", ".join(_caveats(grader, str(dataset), overlap, unchecked)),
    )
    caption = ", ".join(filter(None, [f"on {name}" + "'s test set" * (split == "test"), caveats]))
    study = Study([subsets[HEADLINE]], grader.judge.name, caption, covariates)
    scores = {subset: main_scores([some]) for subset, some in subsets.items()}
    shown = Table.of(pd.DataFrame.from_dict(scores, orient="index"), f"{grader.judge.name} {caption}")
    write_table(out / "predictions.csv", table)
    write_table(out / "metrics.csv", _metrics(scores, grader.judge.name, caveats))
    write_page(
        "evaluation", out / "report.html", sheet=(sheet := Sheet()), study=study, subsets=shown, predictions=table,
        judge=grader.judge, name=name, split=split, overlap=overlap, unchecked=unchecked,
        unrelated_ids=unrelated_ids, is_synthetic=str(dataset) == "phantom",
    )  # fmt: skip
    sheet.save(csv, figures)
    for line in _remarks(table, unchecked):
        note(line)
    return shown


def _remarks(table: pd.DataFrame, unchecked: str) -> Iterator[str]:
    if unchecked:
        yield f"twins of training images could not be looked for, so the scores may be too high. {unchecked}"
    if count := (table["shared"] == PATIENT).sum():
        yield (
            f"{count:,} images are left out because their patient is in the training data. If the two datasets "
            f"number their patients independently, say so with {option('unrelated_ids', True)}."
        )
    if count := table["predicted"].isna().sum():
        yield f"{count:,} images have no answer, and are in no score. predictions.csv says why."
