"""ResNet-RS-101 (Bello et al., 2021), which Keras 3 does not ship."""

from keras import KerasTensor, layers

from kneekit.models.blocks import conv_norm, imagenet_scaling, squeeze_and_excite

WIDTHS = (64, 128, 256, 512)
DEPTHS = (3, 4, 23, 3)


def bottleneck(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    """Narrow to `width`, look around, widen fourfold, and add the result to the input."""
    shortcut = x if stride == 1 else layers.AveragePooling2D(stride, padding="same")(x)
    if x.shape[-1] != 4 * width:
        shortcut = conv_norm(shortcut, 4 * width, 1, f"{name}.downsample.1", f"{name}.downsample.2")
    branch = layers.ReLU()(conv_norm(x, width, 1, f"{name}.conv1", f"{name}.bn1"))
    branch = layers.ReLU()(conv_norm(branch, width, 3, f"{name}.conv2", f"{name}.bn2", stride=stride))
    branch = conv_norm(branch, 4 * width, 1, f"{name}.conv3", f"{name}.bn3", ends_branch=True)
    branch = squeeze_and_excite(branch, width, f"{name}.se")
    return layers.ReLU()(layers.Add()([shortcut, branch]))


def resnetrs101(rgb: KerasTensor) -> KerasTensor:
    x = layers.ReLU()(conv_norm(imagenet_scaling(rgb), 32, 3, "conv1.0", "conv1.1", stride=2))
    x = layers.ReLU()(conv_norm(x, 32, 3, "conv1.3", "conv1.4"))
    x = layers.ReLU()(conv_norm(x, 64, 3, "conv1.6", "bn1"))
    # A strided convolution stands where the original ResNet pools, and timm kept the old name.
    x = layers.ReLU()(conv_norm(x, 64, 3, "maxpool.0", "maxpool.1", stride=2))
    for stage, (width, depth) in enumerate(zip(WIDTHS, DEPTHS, strict=True), start=1):
        for block in range(depth):
            stride = 2 if block == 0 and stage > 1 else 1
            x = bottleneck(x, width, stride, f"layer{stage}.{block}")
    return x
