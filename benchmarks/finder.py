"""Score the shipped finder on labelled films, and count what the shipped grader turns away."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import options, store
from kneekit.datasets.finder import Knee, find_knees
from kneekit.datasets.images import read_image
from kneekit.datasets.parallel import map_files
from kneekit.grading import Grader
from tools.shipped.sources import labelled_films

NEAR_ENOUGH = 0.2  # in widths of the plateau


def finding(films: dict[Path, list[Knee]]) -> dict[str, object]:
    found = map_files(lambda path: find_knees(read_image(path)), list(films))
    misses, extra = [], 0
    for labels, knees in zip(films.values(), found, strict=True):
        misses += [min(map(label.distance, knees), default=np.inf) for label in labels]
        extra += sum(all(label.distance(knee) > 0.5 for label in labels) for knee in knees)
    hits = int(np.sum(np.array(misses) <= NEAR_ENOUGH))
    return {
        "films": len(films),
        "knees": len(misses),
        "found": f"{hits} ({hits / len(misses):.1%})",
        "median miss, in widths": round(float(np.median(misses)), 3),
        "found where none is labelled": extra,
    }


def refusals(data_dir: Path) -> pd.DataFrame:
    sets = {
        "implants, frontal and lateral": "not_gradable/implant*",
        "chests": "not_gradable/chest*",
        "a lower leg": "dicom/*",
        "all of `films`": "films/*",
    }
    grader, rows = Grader(), []
    for name, pattern in sets.items():
        table = grader.grade(files := sorted(data_dir.glob(pattern)))
        outcomes = table["note"].str.removeprefix("not graded: ").str.split(":").str[0].replace("", "graded")
        counts = "; ".join(f"{outcome}: {count}" for outcome, count in outcomes.value_counts().items())
        rows.append({"images": name, "files": len(files), "rows of the table": counts})
    return pd.DataFrame(rows)


def main() -> None:
    data_dir = Path(options(__doc__).parse_args().data_dir)
    splits = {"train": "training", "val": "validation", "test": "test"}
    rows = [{"set": title} | finding(labelled_films(data_dir, split)) for split, title in splits.items()]
    store("finder", pd.DataFrame(rows))
    store("refusals", refusals(data_dir))


if __name__ == "__main__":
    main()
