"""Time `kneekit grade` from a cold start, beside a timm script with the same networks and the same rules."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.harness import HERE, options, store

REPEATS = 3  # for one film


def cold_start(command: list[str | Path]) -> tuple[float, float]:
    """Seconds, and the most megabytes held."""
    started, most = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=HERE.parent, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        most = max(most, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"{command} failed.")
    return time.perf_counter() - started, most / 1e6


def main() -> None:
    flags = options(__doc__).parse_args()
    data_dir = Path(flags.data_dir)
    films, crops = sorted(data_dir.glob("films/*.jpg")), sorted(data_dir.glob("oai/test/*/*.png"))
    inputs = {"one film": films[:1], f"{len(films)} whole films": films, "1,000 knees of `oai`": crops[:1000]}
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs, weights = (Path(scratch) / name for name in ("ours.csv", "theirs.csv", "weights"))
        peer = [flags.timm_python, "-m", "benchmarks.timm_grader"]
        subprocess.run([*peer, "convert", weights], cwd=HERE.parent, check=True)
        for name, files in inputs.items():
            commands: dict[str, list[str | Path]] = {
                "timm, float32": [*peer, "float32", weights, theirs, *files],
                "timm, bfloat16": [*peer, "bfloat16", weights, theirs, *files],
                "kneekit": [sys.executable, "-m", "kneekit", "grade", "--csv", ours, *files],
            }
            timed = [
                [cold_start(command) for command in commands.values()]
                for _ in range(REPEATS if len(files) == 1 else 1)
            ]
            seconds, megabytes = np.median(timed, axis=0).T
            row = {"input": name} | {
                library: f"{one:.1f} s" for library, one in zip(commands, seconds, strict=True)
            }
            row["ratio to timm's best"] = f"{seconds[-1] / seconds[:-1].min():.2f}"
            rows.append(row | {"kneekit's memory": f"{megabytes[-1]:.0f} MB"})
            print(
                rows[-1],
                "grades:",
                *(pd.read_csv(path)["grade"].mean() for path in (ours, theirs)),
                flush=True,
            )
    store("grading", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
