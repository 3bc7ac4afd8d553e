"""Make the networks that ship with the kit, from oai and films. Each step that is in --work is kept."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from kneekit.config.files import write_table
from kneekit.config.grades import PROBABILITY_COLUMNS
from kneekit.datasets.dataset import sample_films
from kneekit.datasets.finder import Knee
from kneekit.datasets.framing import frame_knee
from kneekit.datasets.images import read_image
from kneekit.datasets.runtime import MODELS
from kneekit.grading.shipped import COLUMNS, ROWS
from kneekit.models import keras
from kneekit.models.acceleration import predict
from tools.shipped import familiar, finder, grader
from tools.shipped.export import export
from tools.shipped.sources import FILM_LABELS


def kept(path: Path, train: Callable[[], keras.Model]) -> keras.Model:
    if not path.exists():
        train().save(path)
    return keras.saving.load_model(path, compile=False)


def record_answers(model: keras.Model) -> None:
    """What Keras says of the sample films' knees. A test holds the exported file to it."""
    labels = pd.read_csv(FILM_LABELS).merge(pd.DataFrame({"image": [path.name for path in sample_films()]}))
    films = {path.name: read_image(path) for path in sample_films()}
    knees = [(films[row.image], Knee(row.x, row.y, row.width)) for row in labels.itertuples()]
    labels[PROBABILITY_COLUMNS] = predict(
        model, np.stack([frame_knee(*one, ROWS, COLUMNS) for one in knees]), True
    )
    write_table(
        Path(__file__).parents[2] / "tests" / "shipped_answers.csv", labels.drop(columns=["split", "metal"])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds oai/ and films/")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the Keras models")
    flags = parser.parse_args()
    flags.work.mkdir(parents=True, exist_ok=True)
    export(kept(flags.work / "finder.keras", lambda: finder.train(flags.data_dir)), MODELS / "finder.onnx")
    knees = grader.oai_knees(flags.data_dir, "train")
    model = kept(flags.work / "grader.keras", lambda: grader.train(knees))
    export(grader.with_signature(model), MODELS / "grader.onnx")
    record_answers(model)
    familiar.learn(knees, flags.data_dir).save(MODELS / "familiar.npz")


if __name__ == "__main__":
    main()
