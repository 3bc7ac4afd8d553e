"""The `kneekit` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from kneekit import __version__
from kneekit.backbones import BACKBONES
from kneekit.errors import KneekitError


def _run(**flags: object) -> int:
    from kneekit.settings import Settings

    settings = Settings.parse(flags)
    from kneekit.course import run_course

    run_course(settings)
    return 0


def _doctor(data_dir: Path | None, weights_dir: Path | None) -> int:
    from kneekit.doctor import examine

    findings = examine(data_dir, weights_dir)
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
        "--dataset", help="phantom (synthetic; the default), digital, oai, or a folder of class folders"
    )
    run.add_argument("--recipe", help="quick (the default), paper, or FILE.toml")
    run.add_argument("--protocol", help="clean (the default), or published, which leaks")
    run.add_argument("--backbones", metavar="A,B,…", help=f"default: all of {', '.join(BACKBONES)}")
    run.add_argument("--epochs", metavar="N", help="in place of the recipe's")
    run.add_argument(
        "--override", metavar="FIELD=VALUE", action="append", help="any other field of the recipe"
    )
    run.add_argument("--seed", metavar="N", help="for the split and the training (default: 0)")
    run.add_argument("--out", metavar="DIR", help="default: runs/<dataset>-<recipe>-<protocol>-seed<N>")
    run.add_argument(
        "--from-scratch",
        metavar="A,B,…",
        help="start these from random weights (default: none; on phantom, xception and resnetrs101)",
    )
    run.add_argument("--restart", action="store_true", help="discard the run folder's results first")

    doctor = commands.add_parser("doctor", help="check versions, GPU, data and weights")
    doctor.set_defaults(command=_doctor)

    for command in run, doctor:
        command.add_argument(
            "--data-dir", metavar="DIR", type=Path, help="holds digital/ and oai/ (or set KNEEKIT_DATA)"
        )
        command.add_argument(
            "--weights-dir", metavar="DIR", type=Path, help="pretrained weights, in place of a download"
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    flags = vars(_parser().parse_args(arguments))
    try:
        return flags.pop("command")(**flags)
    except (KneekitError, OSError) as error:
        print(f"kneekit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("kneekit: interrupted. The same command goes on from the last finished epoch.", file=sys.stderr)
        return 130
