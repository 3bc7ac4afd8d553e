"""Run a model as fast as this machine allows, and hand it back unchanged."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from keras import layers

from kneekit.models.hardware import choose_precision, tensorflow_on_cpu


def _body(model: keras.Model) -> list[keras.Layer]:
    """The layers that may compute in half precision: from the second convolution to the last feature map.

    Radiographs are smooth, so the stem's edge filters find differences that bfloat16 would round away.
    """
    maps = [layer for layer in model.layers if len(layer.output.shape) == 4]
    convolutions = [
        at for at, layer in enumerate(maps) if isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D)
    ]
    return maps[convolutions[1] :] if len(convolutions) > 1 else []


def _twin(model: keras.Model) -> keras.Model:
    """A model on the same variables, with faster kernels where there are any."""
    if tensorflow_on_cpu():
        from kneekit.models.tensorflow_cpu import with_fast_kernels

        return with_fast_kernels(model)
    return keras.models.clone_model(model, clone_function=lambda layer: layer)


@contextmanager
def accelerated(model: keras.Model, precision: str = "auto") -> Iterator[keras.Model]:
    """Yield a model that computes with `model`'s variables, in the precision and kernels that suit here."""
    body = _body(model)
    policies = [layer.dtype_policy for layer in body]
    policy = keras.DTypePolicy(choose_precision(precision))
    for layer in body:
        layer.dtype_policy = policy
    try:
        yield _twin(model)
    finally:
        for layer, original in zip(body, policies, strict=True):
            layer.dtype_policy = original


def adam(**options: Any) -> keras.optimizers.Adam:
    if tensorflow_on_cpu():
        from kneekit.models.tensorflow_cpu import FusedAdam

        return FusedAdam(**options)
    return keras.optimizers.Adam(**options)


def with_channel(inputs: np.ndarray) -> np.ndarray:
    return inputs[..., None] if inputs.ndim == 3 else inputs


def in_batches(model: keras.Model, inputs: np.ndarray, size: int) -> Any:
    """The model's outputs. The last batch is filled up with repeats, because each new shape is compiled anew."""
    size = min(size, len(inputs))
    rows = np.arange(-(-len(inputs) // size) * size).reshape(-1, size) % len(inputs)
    batches = [model.predict_on_batch(with_channel(inputs[batch])) for batch in rows]
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts)[: len(inputs)], *batches)


class Predictor:
    """Applies a model to prepared images. Always in float32, so that machines agree on the answer."""

    BATCH = 16

    def __init__(self, model: keras.Model) -> None:
        self.fast = _twin(model)

    def __call__(self, images: np.ndarray) -> Any:
        return in_batches(self.fast, images, self.BATCH)


def predict(model: keras.Model, images: np.ndarray, flip_average: bool = False) -> np.ndarray:
    predictor = Predictor(model)
    return (predictor(images) + predictor(images[:, :, ::-1])) / 2 if flip_average else predictor(images)
