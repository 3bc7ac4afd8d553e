"""Grad-CAM (Selvaraju et al., 2017): where the last feature map speaks for a grade."""

import keras
import numpy as np

from kneekit.models.acceleration import predict
from kneekit.models.classifier import POOLED


def score_gradient(classifier: keras.Model, pooled: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """The gradient of each image's score for its grade, before the softmax, with respect to its pooled features.

    Written out by the chain rule, which needs no backend's differentiation: the head is at most two layers.
    """
    gradient = classifier.get_layer("grade").get_weights()[0].T[grades]
    hidden = next((layer for layer in classifier.layers if layer.name == "head_dense"), None)
    if hidden is None:
        return gradient
    kernel, bias = hidden.get_weights()
    z = pooled @ kernel + bias
    gate = 0.5 + 0.5 * np.tanh(z / 2)
    slopes = {"relu": z > 0, "silu": gate * (1 + z * (1 - gate)), "linear": 1}
    return (gradient * slopes[hidden.activation.__name__]) @ kernel.T


def grad_cam(classifier: keras.Model, images: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """For each prepared image, a coarse heat map from 0 to 1 for its grade."""
    maps = predict(keras.Model(classifier.inputs[0], classifier.get_layer(POOLED).input), images)
    # Pooling gives every position the same gradient, so Grad-CAM's average over positions is this one.
    weights = score_gradient(classifier, maps.mean(axis=(1, 2)), grades)
    heat = np.einsum("nhwc,nc->nhw", maps, weights).clip(0)
    return heat / heat.max(axis=(1, 2), keepdims=True).clip(1e-30)
