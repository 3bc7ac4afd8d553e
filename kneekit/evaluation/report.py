"""A run's report: one self-contained page, from the prediction and history files alone."""

from pathlib import Path

import jinja2

from kneekit.evaluation import plots, results
from kneekit.files import atomic
from kneekit.runs import RunFolder


def render_report(run: RunFolder) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("kneekit.evaluation", "."), autoescape=True)
    return templates.get_template("report.html.jinja").render(
        run=run,
        record=run.record,
        best=results.ranked(run, run.trained_backbones())[0],
        results=results,
        plots=plots,
    )


def write_report(run: RunFolder) -> Path:
    run.trained_backbones()
    results.refresh_metrics(run)
    path = run.path / "report.html"
    with run.shared_files(), atomic(path) as partial:
        partial.write_text(render_report(run), encoding="utf-8")
    return path
