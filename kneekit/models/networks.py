"""The five backbones, each from grey pixels in 0..255 to its last feature map.

Each owns its input scaling, so that no caller can apply the wrong one, or one twice.
"""

from collections.abc import Callable

import keras
import numpy as np
from keras import KerasTensor, layers

from kneekit.models.blocks import IMAGENET_DEVIATION, IMAGENET_MEAN, TORCH_EPSILON
from kneekit.models.regnet import regnety032
from kneekit.models.resnetrs import resnetrs101


def efficientnet_b0(rgb: KerasTensor) -> KerasTensor:
    """Keras's EfficientNetB0, with the three details in which timm's checkpoint differs from it."""
    network = keras.applications.EfficientNetB0(include_top=False, weights=None, input_tensor=rgb)
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.epsilon = TORCH_EPSILON
        elif isinstance(layer, layers.ZeroPadding2D):
            layer.padding = tuple((after, after) for _, after in layer.padding)
        elif isinstance(layer, layers.Normalization):
            layer.set_weights([np.array(IMAGENET_MEAN), np.square(IMAGENET_DEVIATION), np.array(0)])
            layer.finalize_state()
    return network.outputs[0]


def efficientnetv2_b0(rgb: KerasTensor) -> KerasTensor:
    return keras.applications.EfficientNetV2B0(include_top=False, weights=None, input_tensor=rgb).outputs[0]


def xception(rgb: KerasTensor) -> KerasTensor:
    scaled = layers.Rescaling(1 / 127.5, offset=-1, name="scaling")(rgb)
    return keras.applications.Xception(include_top=False, weights=None, input_tensor=scaled).outputs[0]


NETWORKS: dict[str, Callable[[KerasTensor], KerasTensor]] = {
    network.__name__: network
    for network in (efficientnet_b0, efficientnetv2_b0, xception, resnetrs101, regnety032)
}


def build_network(name: str, height: int, width: int) -> keras.Model:
    """A backbone with random weights and no head."""
    grey = keras.Input((height, width, 1), name="radiograph")
    rgb = layers.Concatenate(name="grey_to_rgb")([grey, grey, grey])
    return keras.Model(grey, NETWORKS[name](rgb), name=name)
