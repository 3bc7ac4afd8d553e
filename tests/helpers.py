import cv2
import numpy as np

from kneekit.evaluation.metrics import prediction_table
from kneekit.files import write_table

THREE = ("efficientnet_b0", "efficientnetv2_b0", "regnety032")


def relative_error(ours, expected):
    return np.linalg.norm(np.asarray(ours, float) - expected) / np.linalg.norm(expected)


def write_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, image)[1].tofile(path)
    return path


def tiny_network(width):
    def network(rgb):
        from kneekit.models import keras

        x = keras.layers.Rescaling(1 / 255)(rgb)
        for _ in range(2):
            x = keras.layers.Conv2D(width, 3, 2, use_bias=False)(x)
            x = keras.layers.ReLU()(keras.layers.BatchNormalization()(x))
        return x

    return network


def store_predictions(run, model, skill, seed):
    """Made-up answers in place of a trained backbone. `skill` is one number, or one for each split."""
    rows = run.rows("val", "test")
    strength = rows["split"].map(skill).to_numpy()[:, None] if isinstance(skill, dict) else skill
    scores = np.exp(
        np.random.default_rng(seed).normal(size=(len(rows), 5)) + strength * np.eye(5)[rows["grade"]]
    )
    write_table(run.file("predictions", model), prediction_table(rows, scores / scores.sum(1, keepdims=True)))
