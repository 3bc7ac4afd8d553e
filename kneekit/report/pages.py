"""The pages that report on runs: the user's own, or the replication."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kneekit.config.errors import KneekitError
from kneekit.config.protocol import SPLIT_TITLES
from kneekit.datasets.covariates import Covariates, read_covariates
from kneekit.report import charts, claims, comparison, flaws, paper
from kneekit.report.html import check_page_replaceable, write_page
from kneekit.report.sheet import Sheet, check_outputs
from kneekit.report.study import Study
from kneekit.runs.experiments import Experiment, pool
from kneekit.runs.results import StoredRun, load_runs, reference_runs
from kneekit.runs.source import images_of
from kneekit.stats.metrics import confusion, per_grade

Source = StoredRun | Path | str
Names = Sequence[str] | str | None
COMMAND = "kneekit report"


def is_a_runs_own(path: Path) -> bool:
    return path.name.lower() == "report.html" and StoredRun(path.parent).exists


def _write(layout: str, runs: Sequence[StoredRun], page: Path, csv: Any, figures: Any, **values: Any) -> None:
    if is_a_runs_own(page) and page.parent.resolve() not in {run.path.resolve() for run in runs}:
        raise KneekitError(
            f"{page} is the report of the run around it, which this page would leave out. Choose another name."
        )
    csv, figures = (Path(path) if path else None for path in (csv, figures))
    check_page_replaceable("report", page, COMMAND)
    check_outputs(page, csv, figures, COMMAND)
    for run in runs:
        run.note_left_out()
    values |= {"charts": charts, "claims": claims, "comparison": comparison, "flaws": flaws, "paper": paper}
    values |= {"titles": SPLIT_TITLES, "confusion_of": confusion, "per_grade": per_grade}
    write_page("report", page, layout, runs=runs, sheet=(sheet := Sheet()), **values)
    sheet.save(csv, figures)


def write_replication(page: Path, csv: Path | None = None, figures: Path | None = None) -> None:
    """The reference runs, beside the paper."""
    _write("replication", load_runs(reference_runs()), page, csv, figures)


def _study(experiment: Experiment, by: Names, reader: Names, trained_on: Path | str | None) -> Study:
    covariates = (
        read_covariates(images_of(experiment.first, trained_on), by, reader) if by or reader else Covariates()
    )
    chosen = experiment.chosen
    return Study(
        experiment.predictions(chosen), experiment.label(chosen), experiment.caption("test"), covariates
    )


def write_report(
    runs: Source | Sequence[Source],
    out: Path | str | None = None,
    csv: Path | str | None = None,
    figures: Path | str | None = None,
    by: Names = None,
    reader: Names = None,
    trained_on: Path | str | None = None,
) -> Path:
    """A page on these runs, with folds and seeds pooled. Without `out`, it is one run's own report.html."""
    loaded = load_runs([runs] if isinstance(runs, StoredRun | Path | str) else runs)
    experiments = pool(loaded)
    studies = {one: _study(one, by, reader, trained_on) for one in experiments}
    if out:
        _write("study", loaded, Path(out), csv, figures, studies=studies)
        return Path(out)
    run = loaded[0]
    if loaded[1:]:
        raise KneekitError("A page on several runs needs `out`, the name of its file.")
    if run.is_reference:
        raise KneekitError(f"A reference run is not written to. Use `kneekit report {run.name}`.")
    with run.shared_files():
        run.refresh_metrics()
        _write("study", loaded, run.path / "report.html", csv, figures, studies=studies)
    return run.path / "report.html"
