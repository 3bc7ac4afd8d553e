"""Pieces that RegNet and ResNetRS share.

Layers carry the names of timm's modules, so that a checkpoint loads by name.
"""

from keras import KerasTensor, layers

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
TORCH_EPSILON = 1e-5


def imagenet_scaling(rgb: KerasTensor) -> KerasTensor:
    """From 0..255 to the zero mean and unit deviation that ImageNet's photographs were given."""
    mean = [255 * value for value in IMAGENET_MEAN]
    variance = [(255 * value) ** 2 for value in IMAGENET_DEVIATION]
    return layers.Normalization(mean=mean, variance=variance, name="scaling")(rgb)


def conv_norm(
    x: KerasTensor,
    filters: int,
    size: int,
    conv_name: str,
    norm_name: str,
    *,
    stride: int = 1,
    groups: int = 1,
    ends_branch: bool = False,
) -> KerasTensor:
    """Convolution and BatchNorm. A branch's last BatchNorm starts at zero, so its block starts as a no-op."""
    padding = "same" if stride == 1 else "valid"
    if stride > 1 and size > 1:
        # PyTorch pads both sides alike; Keras's "same" would shift a strided output by a pixel.
        x = layers.ZeroPadding2D(size // 2)(x)
    x = layers.Conv2D(filters, size, stride, padding, groups=groups, use_bias=False, name=conv_name)(x)
    gamma = "zeros" if ends_branch else "ones"
    return layers.BatchNormalization(epsilon=TORCH_EPSILON, gamma_initializer=gamma, name=norm_name)(x)


def squeeze_and_excite(x: KerasTensor, squeezed: int, name: str) -> KerasTensor:
    """Let the whole image decide how loud each channel should be."""
    gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
    gate = layers.Conv2D(squeezed, 1, activation="relu", name=f"{name}.fc1")(gate)
    gate = layers.Conv2D(x.shape[-1], 1, activation="sigmoid", name=f"{name}.fc2")(gate)
    return layers.Multiply()([x, gate])
