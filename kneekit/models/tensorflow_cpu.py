"""Faster kernels for TensorFlow on a CPU: the only module that computes with TensorFlow's own API.

Keras 3 spells BatchNorm, swish and Adam out as many small operations, each a pass over memory, and sends some
convolutions to slow kernels. `with_fast_kernels` makes a twin of a model that shares its variables and does the
same arithmetic in fewer passes. The original stays a model of stock layers, and is the one that is saved.
"""

import ctypes
import functools
import platform
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers

Gradient = Callable[[tf.Tensor], Any]
Kernel = Callable[[Any, tf.Tensor, bool], tf.Tensor]


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)
        mallopt(arena_max, 1)


@functools.cache
def has_onednn() -> bool:
    """Whether oneDNN is in use. Only its kernels can differentiate a grouped convolution, so try one."""

    @tf.function(autograph=False)
    def grouped_gradient(x: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.Conv2DBackpropFilter(
            input=x, filter_sizes=[1, 1, 2, 4], out_backprop=x, strides=[1] * 4, padding="VALID"
        )

    try:
        grouped_gradient(tf.ones((1, 2, 2, 4)))
    except tf.errors.OpError:
        return False
    return True


def _fused_batch_norm(x: tf.Tensor, vectors: list[tf.Tensor], **options: Any) -> tuple[tf.Tensor, ...]:
    # oneDNN's fast kernel takes channels in sixteens; padding up to that beats its fallback several times over.
    channels = x.shape[-1]
    if spare := -channels % 16:
        x = tf.pad(x, [[0, 0], [0, 0], [0, 0], [0, spare]])
        vectors = [tf.pad(vector, [[0, spare]]) for vector in vectors]
    y, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, *vectors, **options)
    return (
        (tf.slice(y, [0] * 4, [-1, -1, -1, channels]), mean[:channels], variance[:channels])
        if spare
        else (y, mean, variance)
    )


def _batch_norm(layer: layers.BatchNormalization, x: tf.Tensor, training: bool) -> tf.Tensor:
    vectors = [layer.gamma.value, layer.beta.value]
    moving_mean, moving_variance = layer.moving_mean.value, layer.moving_variance.value
    if not (training and layer.trainable):
        vectors += [moving_mean, moving_variance]
        return _fused_batch_norm(x, vectors, epsilon=layer.epsilon, is_training=False)[0]
    y, mean, variance = _fused_batch_norm(x, vectors, epsilon=layer.epsilon)
    # The kernel reports the unbiased variance, and Keras tracks the biased one.
    count = x.shape.num_elements() // x.shape[-1] if x.shape[0] else tf.size(x) // x.shape[-1]
    bias = tf.cast((count - 1) / count, tf.float32)
    moving_mean.assign_sub((moving_mean - mean) * (1 - layer.momentum), read_value=False)
    moving_variance.assign_sub((moving_variance - variance * bias) * (1 - layer.momentum), read_value=False)
    return y


@tf.function(jit_compile=True, autograph=False)
def _swish_gradient(x: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    # XLA is slow at convolutions on a CPU, but turns these five passes into one.
    z = tf.cast(x, tf.float32)
    gate = tf.sigmoid(z)
    return tf.cast(tf.cast(upstream, tf.float32) * gate * (1 + z * (1 - gate)), x.dtype)


@tf.custom_gradient
def _swish_with_gradient(x: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
    return x * tf.sigmoid(x), lambda upstream: _swish_gradient(x, upstream)


def _swish(layer: layers.Activation, x: tf.Tensor, training: bool) -> tf.Tensor:
    return _swish_with_gradient(x) if training and layer.trainable else x * tf.sigmoid(x)


def _explicit_padding(x: tf.Tensor, size: int, stride: int, padding: str) -> list[int]:
    if padding == "VALID":
        return [0] * 8
    rows, columns = (max((-(-side // stride) - 1) * stride + size - side, 0) for side in x.shape[1:3])
    return [0, 0, rows // 2, rows - rows // 2, columns // 2, columns - columns // 2, 0, 0]


def _each_channel(layer: keras.Layer, x: tf.Tensor, weights: keras.Variable) -> tf.Tensor:
    """A depthwise convolution, with each gradient sent to the kernel that is fast for its shape."""
    size, stride, padding = layer.kernel_size[0], layer.strides[0], layer.padding.upper()
    strides = [1, stride, stride, 1]

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            # oneDNN has no fast strided input gradient in bfloat16.
            dtype = x.dtype if stride == 1 else tf.float32
            to_input = tf.raw_ops.DepthwiseConv2dNativeBackpropInput(
                input_sizes=tf.shape(x),
                filter=tf.cast(kernel, dtype),
                out_backprop=tf.cast(upstream, dtype),
                strides=strides,
                padding=padding,
            )
            # Nor one for kernels wider than 3. Explicit padding steers those to TensorFlow's own code.
            dtype = x.dtype if size <= 3 else tf.float32
            to_kernel = tf.raw_ops.DepthwiseConv2dNativeBackpropFilter(
                input=tf.cast(x, dtype),
                filter_sizes=kernel.shape,
                out_backprop=tf.cast(upstream, dtype),
                strides=strides,
                padding=padding if size <= 3 else "EXPLICIT",
                explicit_paddings=[] if size <= 3 else _explicit_padding(x, size, stride, padding),
            )
            return tf.cast(to_input, x.dtype), tf.cast(to_kernel, tf.float32)

        return tf.nn.depthwise_conv2d(x, tf.cast(kernel, x.dtype), strides, padding), gradients

    return convolve(x, tf.convert_to_tensor(weights.value))


def _depthwise(layer: layers.DepthwiseConv2D, x: tf.Tensor, training: bool) -> tf.Tensor:
    return _each_channel(layer, x, layer.kernel)


def _grouped(layer: layers.Conv2D, x: tf.Tensor, training: bool) -> tf.Tensor:
    # Keras hands grouped convolutions to XLA, which is several times slower here than oneDNN.
    return tf.nn.conv2d(x, tf.cast(layer.kernel.value, x.dtype), layer.strides, layer.padding.upper())


def _each_pixel(layer: keras.Layer, x: tf.Tensor, weights: keras.Variable) -> tf.Tensor:
    """A 1×1 convolution as the matrix product that it is, then the layer's bias and activation."""
    kernel = tf.cast(tf.reshape(weights.value, [-1, layer.filters]), x.dtype)
    y = tf.matmul(tf.reshape(x, [-1, x.shape[-1]]), kernel)
    if layer.use_bias:
        # In float32, because the bias's gradient is a long sum that bfloat16 rounds away.
        y = tf.nn.bias_add(tf.cast(y, tf.float32), layer.bias.value)
    return tf.cast(layer.activation(tf.reshape(y, [-1, *x.shape[1:3], layer.filters])), x.dtype)


def _pointwise(layer: layers.Conv2D, x: tf.Tensor, training: bool) -> tf.Tensor:
    if layer.strides != (1, 1):
        x = x[:, :: layer.strides[0], :: layer.strides[1]]
    return _each_pixel(layer, x, layer.kernel)


def _separable(layer: layers.SeparableConv2D, x: tf.Tensor, training: bool) -> tf.Tensor:
    return _each_pixel(layer, _each_channel(layer, x, layer.depthwise_kernel), layer.pointwise_kernel)


def _kernel_for(layer: keras.Layer) -> Kernel | None:
    if isinstance(layer, layers.Conv2D) and layer.kernel_size == (1, 1) and layer.groups == 1:
        return _pointwise
    if isinstance(layer, layers.BatchNormalization):
        return _batch_norm
    if isinstance(layer, layers.Activation) and layer.activation is keras.activations.swish:
        return _swish
    if isinstance(layer, layers.DepthwiseConv2D) and not layer.use_bias:
        return _depthwise
    if isinstance(layer, layers.SeparableConv2D):
        return _separable
    if isinstance(layer, layers.Conv2D) and layer.groups > 1 and not layer.use_bias and has_onednn():
        return _grouped
    return None


class _FastLayer(keras.Layer):
    """Computes `layer`'s result with `kernel`, on `layer`'s own variables."""

    def __init__(self, layer: keras.Layer, kernel: Kernel) -> None:
        # Without autocast the kernels see the variables themselves, in float32.
        super().__init__(name=layer.name, dtype="float32", autocast=False, trainable=layer.trainable)
        self.layer, self.kernel = layer, kernel
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.kernel(self.layer, tf.cast(x, self.layer.compute_dtype), bool(training))

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return self.layer.compute_output_shape(input_shape)


def with_fast_kernels(model: keras.Model) -> keras.Model:
    def replace(layer: keras.Layer) -> keras.Layer:
        kernel = _kernel_for(layer)
        return layer if kernel is None else _FastLayer(layer, kernel)

    keep_freed_memory()
    return keras.models.clone_model(model, clone_function=replace)


class FusedAdam(keras.optimizers.Adam):
    """Adam with one kernel a variable in place of a dozen."""

    def _backend_update_step(self, gradients: list[tf.Tensor], variables: list[Any], rate: tf.Tensor) -> None:
        step = tf.cast(self.iterations + 1, tf.float32)
        shared = {
            "beta1_power": self.beta_1**step,
            "beta2_power": self.beta_2**step,
            "lr": tf.convert_to_tensor(rate),
            "beta1": tf.constant(self.beta_1),
            "beta2": tf.constant(self.beta_2),
            "epsilon": tf.constant(self.epsilon),
        }
        for gradient, variable in zip(gradients, variables, strict=True):
            index = self._get_variable_index(variable)
            tf.raw_ops.ResourceApplyAdam(
                var=variable.value.handle,
                m=self._momentums[index].value.handle,
                v=self._velocities[index].value.handle,
                grad=gradient,
                **shared,
            )
