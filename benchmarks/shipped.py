"""Score the shipped grader on oai's test set and on all of digital. Run it only for a frozen model."""

import tempfile
from pathlib import Path

import pandas as pd

import kneekit
from benchmarks.harness import options
from kneekit.config.files import write_table
from kneekit.datasets.runtime import MODELS
from kneekit.grading.shipped import SEEN_IN_DIGITAL
from kneekit.report.study import main_scores
from kneekit.stats.measures import title

SETS = {"`oai`, test set": ("oai", "test"), "`digital`, without its copies from `oai`": ("digital", "all")}


def main() -> None:
    data_dir, rows = options(__doc__).parse_args().data_dir, []
    for name, (dataset, split) in SETS.items():
        with tempfile.TemporaryDirectory() as out:
            print(kneekit.evaluate(dataset=dataset, data_dir=data_dir, split=split, out=out))
            table = pd.read_csv(Path(out) / "predictions.csv")
        is_new = table["shared"].isna()
        if dataset == "digital":
            write_table(SEEN_IN_DIGITAL, table.loc[~is_new, ["image"]].map(lambda image: Path(image).stem))
        print(
            pd.crosstab(table["grade"][is_new], table["predicted"]),
            pd.crosstab(table["note"], table["grade"]),
        )
        scores = main_scores([table[is_new]])
        rows.append({"scored on": name} | {title(one): str(scores[one]) for one in scores if one != "mae"})
        rows[-1]["turned away"] = f"{table['turned_away'][is_new].mean():.1%}"
    write_table(MODELS / "scores.csv", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
