"""The `kneekit` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kneekit import __version__
from kneekit.config.backbones import PAPER_BACKBONES
from kneekit.config.errors import UNDER_THE_COMMAND, KneekitError, unknown_name

_POSITIONAL = ("command", "path", "paths", "run", "runs", "file", "folder")


def _run(**flags: object) -> int:
    from kneekit.config.settings import Settings

    settings = Settings.parse(flags)
    from kneekit.course.runner import run_course

    run_course(settings)
    return 0


def _audit(path: str, data_dir: Path | None, columns: list[str] | None, as_json: bool) -> int:
    from kneekit.datasets.audit import audit, describe
    from kneekit.datasets.dataset import open_dataset

    findings = audit(open_dataset(path, data_dir, columns))
    print(json.dumps(findings, indent=1) if as_json else describe(findings))
    return int(bool(findings["unreadable"]))


def _grade(paths: list[Path], csv: Path | None, html: Path | None) -> int:
    from kneekit.grading.grader import grade, is_run, tally

    # A misspelt run must not hand its images to the shipped grader.
    if paths[1:] and not paths[0].exists():
        raise KneekitError(f"{paths[0]} is neither a run folder nor an image: it does not exist.")
    run = paths.pop(0) if paths[1:] and is_run(paths[0]) else None
    table = grade(run, paths, csv=csv, html=html)
    if not csv:
        whole = table.select_dtypes("Int64").columns
        shown = table.astype(dict.fromkeys(whole, "string")).fillna(dict.fromkeys(whole, ""))
        print(shown.to_string(index=False, na_rep="", float_format="{:.3f}".format))
    written = "".join(f" Wrote {path}." for path in (csv, html) if path)
    print(tally(table) + written, file=sys.stdout if csv else sys.stderr)
    print("For teaching and research, not for diagnosis.", file=sys.stderr)
    return int(table["grade"].isna().all())


def _evaluate(out: Path, **flags: Any) -> int:
    from kneekit.grading.evaluation import evaluate
    from kneekit.stats.measures import title

    scores = evaluate(out=out, **flags).drop(columns="mae").rename(columns=title)
    print(scores.columns.name, scores.rename_axis(columns=None).to_string(), sep="\n")
    print(f"\nReport: {out / 'report.html'}")
    return 0


def _report(runs: list[str], out: Path | None, csv: Path | None, figures: Path | None, **further: Any) -> int:
    from kneekit.report import comparison
    from kneekit.report.pages import is_a_runs_own, write_replication, write_report
    from kneekit.runs.experiments import pool
    from kneekit.runs.results import reference_runs
    from kneekit.stats.measures import title

    out = out or Path("comparison.html" if is_a_runs_own(Path("report.html")) else "report.html")
    if runs:
        write_report(runs, out, csv, figures, **further)
        experiments = pool(runs)
        tables = [comparison.results(experiments), comparison.contrasts(experiments)]
    elif any(further.values()):
        raise KneekitError("Name the runs whose table has that column.")
    else:
        write_replication(out, csv, figures)
        print(comparison.replication_in_a_sentence(reference_runs()), end="\n\n")
        tables = [comparison.headlines(comparison.headline_runs(reference_runs()))]
    for table in filter(len, tables):
        print(table.rename(columns=title).to_string(na_rep=""), end="\n\n")
    print(f"Report: {out}")
    return 0


def _init(folder: Path, student: bool, repository: str) -> int:
    from kneekit.course.handout import copy_course

    notebooks = copy_course(folder, student, repository)
    print(f"The course is in {notebooks}. Open that folder with `jupyter lab`, and start at 00_start_here.")
    return 0


def _sweep(file: Path, scheduler: str | None, workers: int | None, out: Path | None) -> int:
    from kneekit.sweep.jobs import run_sweep

    return int(not run_sweep(file, out, scheduler, workers))


def _doctor(data_dir: Path | None, weights_dir: Path | None) -> int:
    from kneekit.doctor import check_machine

    findings = check_machine(data_dir, weights_dir)
    print(*findings, sep="\n")
    return int(any(finding.broken for finding in findings))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kneekit",
        description="A course in grading knee osteoarthritis from X-rays. For teaching and research, not diagnosis.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="execute the course's notebooks into a run folder")
    run.set_defaults(command=_run)
    run.add_argument(
        "--dataset",
        help="demo (built in; the default), digital, oai, phantom (synthetic), or a folder of your own",
    )
    run.add_argument("--recipe", help="quick (the default), paper, tuned, or FILE.toml")
    run.add_argument("--protocol", help="clean (the default), or published, which leaks")
    run.add_argument(
        "--backbones",
        metavar="A,B,…",
        help=f"default: all of {', '.join(PAPER_BACKBONES)}; or any class of keras.applications",
    )
    run.add_argument("--epochs", metavar="N", help="in place of the recipe's")
    run.add_argument(
        "--override", metavar="FIELD=VALUE", action="append", help="any other field of the recipe"
    )
    run.add_argument("--seed", metavar="N", help="for the split and the training (default: 0)")
    run.add_argument("--split-seed", metavar="N", help="for the split alone (default: the seed)")
    run.add_argument(
        "--fold", metavar="K/N", help="test on the K-th of N folds, which keep patients together"
    )
    run.add_argument("--out", metavar="DIR", help="default: runs/<dataset>-<recipe>-<protocol>-seed<N>")
    run.add_argument(
        "--from-scratch",
        metavar="A,B,…",
        help="start these from random weights (default: none; on demo and phantom, xception and resnetrs101)",
    )
    run.add_argument(
        "--restart", action="store_true", help="set the run folder's results aside, and start again"
    )

    audit = commands.add_parser("audit", help="what is in a dataset, and what would leak")
    audit.set_defaults(command=_audit)
    audit.add_argument("path", metavar="PATH", help="anything that --dataset takes")
    audit.add_argument("--json", dest="as_json", action="store_true", help="all findings, as data")

    grade = commands.add_parser(
        "grade",
        help="find and grade the knees in radiographs",
        usage="kneekit grade [RUN] PATH [PATH ...] [--csv FILE] [--html FILE]",
    )
    grade.set_defaults(command=_grade)
    grade.add_argument(
        "paths",
        metavar="[RUN] PATH",
        type=Path,
        nargs="+",
        help="images, or folders of them. A run folder before them takes the shipped grader's place",
    )
    grade.add_argument("--csv", metavar="FILE", type=Path, help="write the table here")
    grade.add_argument(
        "--html", metavar="FILE", type=Path, help="write a page that shows each film and its knees"
    )

    evaluate = commands.add_parser("evaluate", help="score a run, or the shipped grader, on another dataset")
    evaluate.set_defaults(command=_evaluate)
    evaluate.add_argument("run", metavar="RUN", type=Path, nargs="?", help="default: the shipped grader")
    evaluate.add_argument("--dataset", required=True, help="demo, digital, oai, or a folder of your own")
    evaluate.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        required=True,
        help="for predictions.csv, metrics.csv and report.html",
    )
    evaluate.add_argument(
        "--split", choices=["all", "test"], default="all", help="which images (default: all)"
    )
    evaluate.add_argument(
        "--unrelated-ids", action="store_true", help="equal patient ids here and in training are other people"
    )

    report = commands.add_parser("report", help="one page on runs, with their folds and seeds pooled")
    report.set_defaults(command=_report)
    report.add_argument(
        "runs",
        metavar="RUN",
        nargs="*",
        help="run folders, or names of reference runs (default: the replication of the paper)",
    )
    report.add_argument(
        "--out", metavar="FILE", type=Path, help="default: report.html; inside a run folder, comparison.html"
    )

    init = commands.add_parser("init", help="copy the course out of the installed package")
    init.set_defaults(command=_init)
    init.add_argument("folder", metavar="DIR", type=Path, help="the lessons go into DIR/notebooks")
    init.add_argument("--student", action="store_true", help="without solutions and outputs")
    init.add_argument(
        "--repository", metavar="URL", default="", help="where Colab and Kaggle install kneekit from"
    )

    sweep = commands.add_parser("sweep", help="run a grid of runs on Dask")
    sweep.set_defaults(command=_sweep)
    sweep.add_argument("file", metavar="FILE.toml", type=Path)
    where = sweep.add_mutually_exclusive_group()
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="of a running cluster that shares this file system"
    )
    where.add_argument(
        "--workers", metavar="N", type=int, help="local ones (default: one a GPU, or one per four cores)"
    )
    sweep.add_argument("--out", metavar="DIR", type=Path, help="default: runs/<the file's name>")

    doctor = commands.add_parser("doctor", help="check versions, GPU, data and weights")
    doctor.set_defaults(command=_doctor)

    for command in evaluate, report:
        command.add_argument(
            "--csv", metavar="FILE", type=Path, help="every table's numbers, with their intervals"
        )
        command.add_argument("--figures", metavar="DIR", type=Path, help="every chart, as SVG and PDF")
        command.add_argument(
            "--by",
            metavar="COLUMN,…",
            action="append",
            help="also score each value of these columns of the table",
        )
        command.add_argument(
            "--reader", metavar="COLUMN", action="append", help="holds a second reader's grades"
        )
        command.add_argument(
            "--trained-on", metavar="PATH", help="the dataset that the run was made from, if it has moved"
        )
    for command in run, audit, evaluate, doctor:
        command.add_argument(
            "--data-dir", metavar="DIR", type=Path, help="holds digital/ and oai/ (or set KNEEKIT_DATA)"
        )
    for command in run, audit, evaluate:
        command.add_argument(
            "--columns",
            metavar="ROLE=NAME,…",
            action="append",
            help="which columns of the table hold the image, grade, patient and split",
        )
    for command in run, doctor:
        command.add_argument(
            "--weights-dir", metavar="DIR", type=Path, help="pretrained weights, in place of a download"
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ[UNDER_THE_COMMAND] = "1"
    parsed, unknown = _parser().parse_known_args(arguments)
    flags = vars(parsed)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name may be in any encoding.
    try:
        for word in unknown[:1]:
            known = [
                f"--{name.replace('_', '-').removeprefix('as-')}" for name in flags if name not in _POSITIONAL
            ]
            raise unknown_name("option", word.split("=")[0], known)
        return flags.pop("command")(**flags)
    except (KneekitError, OSError) as error:
        print(f"kneekit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        again = "The same command" + " without --restart" * bool(flags.get("restart"))
        advice = f" {again} goes on from the last finished epoch." * bool(
            {"restart", "scheduler"} & flags.keys()
        )
        print(f"kneekit: interrupted.{advice}", file=sys.stderr)
        return 130
