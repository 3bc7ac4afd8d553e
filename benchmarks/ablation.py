"""Score each change in ablation.toml on validation data, into data/ablation.csv.

Rows that are there already are kept, so the command can be stopped and started again.
"""

import argparse
import multiprocessing
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

from kneekit.datasets import make_split, open_dataset, survey
from kneekit.evaluation.metrics import log_loss, score
from kneekit.files import DATA, atomic
from kneekit.grades import PROBABILITY_COLUMNS
from kneekit.settings import Settings

HERE = Path(__file__).parent
TABLE = DATA / "ablation.csv"


def measure(settings: Settings, backbone: str) -> dict[str, Any]:
    from kneekit.models.hardware import choose_precision
    from kneekit.trial import try_recipe

    dataset, recipe = open_dataset(settings.dataset, settings.data_dir), settings.training_recipe
    split = make_split(survey(dataset).files, "clean", settings.seed)
    started = time.process_time()
    table = try_recipe(dataset, split, recipe, backbone, settings.seed).predictions
    return score(table) | {
        "log_loss": log_loss(table["grade"].to_numpy(), table[PROBABILITY_COLUMNS].to_numpy()),
        "computed_in": choose_precision(recipe.precision),
        "cpu_minutes": round((time.process_time() - started) / 60, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    data_dir = parser.parse_args().data_dir
    plan = tomllib.loads((HERE / "ablation.toml").read_text(encoding="utf-8"))
    rows = pd.read_csv(TABLE).to_dict("records") if TABLE.exists() else []
    common = {"dataset": plan["dataset"], "data_dir": data_dir, "recipe": HERE / "baseline.toml"}
    # A process for each row, because TensorFlow never gives memory back.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for change, override in plan["changes"].items():
            if any(row["change"] == change for row in rows):
                continue
            scores = pool.submit(
                measure, Settings.parse(common | {"override": override}), plan["backbone"]
            ).result()
            rows.append({"change": change, "override": override, **scores})
            with atomic(TABLE) as partial:
                pd.DataFrame(rows).round(4).to_csv(partial, index=False)
            print(f"{change}: accuracy {scores['accuracy']:.3f}, kappa {scores['qwk']:.3f}", flush=True)


if __name__ == "__main__":
    main()
