"""Training images a second: same images, network, head, size and batch; every layer trained, random weights."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.harness import in_new_process, options
from kneekit.backbones import BACKBONES
from kneekit.datasets import open_dataset
from kneekit.preprocessing import Examples, load_examples
from kneekit.recipe import load_recipe

IMAGES = 256
EPOCHS = 4
CONTENDERS = ["keras:float32", "timm:float32", "timm:bfloat16", "kneekit:float32", "kneekit:auto"]


def measure(contender: str, backbone: str, size: list[int], data_dir: str | None) -> dict[str, Any]:
    recipe = load_recipe("paper").changed(height=size[0], width=size[1], epochs=EPOCHS)
    dataset = open_dataset("oai", Path(data_dir) if data_dir else None)
    rows = dataset.table.query("given_split == 'train'").sample(IMAGES, random_state=0)
    train = load_examples(dataset, rows, recipe, typical=np.zeros(0))
    val = Examples(train.inputs[:2], train.grades[:2])
    library, precision = contender.split(":")
    if library == "keras":
        seconds = peers.stock_keras_epochs(backbone, train, recipe)
    elif library == "timm":
        seconds = [
            epoch[0]
            for epoch in peers.timm_epochs(
                backbone, train, val, recipe, precision == "bfloat16", pretrained=False
            )
        ]
    else:
        from kneekit.models.classifier import build_classifier
        from kneekit.models.training import fit

        model = build_classifier(backbone, recipe, None)
        seconds = fit(model, train, val, recipe.changed(precision=precision))["train_seconds"].tolist()
    steady = float(np.median(seconds[1:]))
    return {"images_a_second": IMAGES / steady, "start_up_seconds": seconds[0] - steady}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--size", nargs=2, type=int, default=[128, 224], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument(
        "--backbones", nargs="+", default=["efficientnet_b0", "efficientnetv2_b0"], choices=BACKBONES
    )
    parser.add_argument("--contenders", nargs="+", default=CONTENDERS, choices=CONTENDERS)
    flags = parser.parse_args()
    rows = []
    for backbone in flags.backbones:
        for contender in flags.contenders:
            if contender.startswith("keras") and backbone not in peers.KERAS_NAMES:
                continue
            python = flags.timm_python if contender.startswith("timm") else sys.executable
            result = in_new_process(measure, contender, backbone, flags.size, flags.data_dir, python=python)
            rows.append({"backbone": backbone, "contender": contender} | result)
    table = pd.DataFrame(rows).drop(columns="seconds")
    table["times_first"] = table["images_a_second"] / table.groupby("backbone")["images_a_second"].transform(
        "first"
    )
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
