"""A run's report: one self-contained page, from the prediction and history files alone."""

from pathlib import Path

from kneekit.evaluation import plots, results
from kneekit.evaluation.pages import render
from kneekit.files import atomic
from kneekit.runs import RunFolder


def render_report(run: RunFolder) -> str:
    best = results.ranked(run, run.trained_backbones())[0]
    return render("report", run=run, record=run.record, best=best, results=results, plots=plots)


def write_report(run: RunFolder) -> Path:
    run.trained_backbones()
    results.refresh_metrics(run)
    path = run.path / "report.html"
    with run.shared_files(), atomic(path) as partial:
        partial.write_text(render_report(run), encoding="utf-8")
    return path
