"""Draw the README's figure from the reference runs."""

import base64
from pathlib import Path

from kneekit.evaluation.comparison import reference_runs
from kneekit.evaluation.overviews import accuracy_by_run

FIGURE = Path(__file__).parents[1] / "docs" / "replication.png"


def main() -> None:
    runs = [run for run in reference_runs() if run.record["settings"]["recipe"] != "quick"]
    FIGURE.write_bytes(base64.b64decode(accuracy_by_run(runs).encoded))


if __name__ == "__main__":
    main()
