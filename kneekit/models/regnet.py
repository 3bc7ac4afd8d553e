"""RegNetY-3.2GF (Radosavovic et al., 2020), which Keras 3 does not ship."""

from typing import Any

from keras import KerasTensor, layers

from kneekit.models.blocks import conv_norm, imagenet_scaling, squeeze_and_excite

WIDTHS = (72, 216, 576, 1512)
DEPTHS = (2, 5, 13, 1)
GROUP_WIDTH = 24


def y_block(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    """1×1, grouped 3×3, squeeze-and-excitation, 1×1, and a shortcut around them."""

    def conv(x: KerasTensor, part: str, size: int, **options: Any) -> KerasTensor:
        return conv_norm(x, width, size, f"{name}.{part}.conv", f"{name}.{part}.bn", **options)

    shortcut = x if stride == 1 else conv(x, "downsample", 1, stride=stride)
    branch = layers.ReLU()(conv(x, "conv1", 1))
    branch = layers.ReLU()(conv(branch, "conv2", 3, stride=stride, groups=width // GROUP_WIDTH))
    branch = squeeze_and_excite(branch, x.shape[-1] // 4, f"{name}.se")
    branch = conv(branch, "conv3", 1, ends_branch=True)
    return layers.ReLU()(layers.Add()([shortcut, branch]))


def regnety032(rgb: KerasTensor) -> KerasTensor:
    x = layers.ReLU()(conv_norm(imagenet_scaling(rgb), 32, 3, "stem.conv", "stem.bn", stride=2))
    for stage, (width, depth) in enumerate(zip(WIDTHS, DEPTHS, strict=True), start=1):
        for block in range(1, depth + 1):
            x = y_block(x, width, stride=2 if block == 1 else 1, name=f"s{stage}.b{block}")
    return x
