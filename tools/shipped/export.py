"""Write a Keras network as an ONNX file.

Keras's own export turns a Normalization layer's constants into inputs, and stores float32.
"""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
from keras import layers
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 17, 8  # Old enough for every ONNX Runtime that the kit admits.


class Graph:
    """ONNX nodes in the making. Feature maps have their channels first, as the runtime wants them."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def constant(self, array: np.ndarray) -> str:
        """Large ones are stored in half precision. The runtime widens them once, as it loads the file."""
        is_large = array.size > 4096
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array.astype("f2" if is_large else "f4"), name))
        return self.add("Cast", name, to=TensorProto.FLOAT) if is_large else name

    def activation(self, x: str, function: Any) -> str:
        match function.__name__:
            case "linear":
                return x
            case "silu":
                return self.add("Mul", x, self.add("Sigmoid", x))
            case "relu" | "sigmoid" | "softmax" as name:
                return self.add(name.capitalize(), x)
        raise NotImplementedError(function.__name__)

    def convolution(self, x: str, layer: keras.Layer, norm: layers.BatchNormalization | None) -> str:
        """With the BatchNorm that follows it folded into its weights."""
        is_depthwise = isinstance(layer, layers.DepthwiseConv2D)
        kernel = layer.get_weights()[0].transpose((2, 3, 0, 1) if is_depthwise else (3, 2, 0, 1))
        bias = layer.get_weights()[1] if layer.use_bias else np.zeros(len(kernel))
        if norm:
            gamma, beta, mean, variance = norm.get_weights()
            gain = gamma / np.sqrt(variance + norm.epsilon)
            kernel, bias = kernel * gain[:, None, None, None], (bias - mean) * gain + beta
        # What "same" adds to a side that the stride divides, as all of ours are. The odd pixel goes last.
        padding = max(kernel.shape[-1] - layer.strides[0], 0) * (layer.padding == "same")
        pads = [padding // 2] * 2 + [padding - padding // 2] * 2
        groups = len(kernel) if is_depthwise else layer.groups
        y = self.add("Conv", x, kernel, bias, strides=layer.strides, pads=pads, group=groups)
        return self.activation(y, layer.activation)

    def layer(self, layer: keras.Layer, x: list[str]) -> str:
        match layer:
            case layers.Dropout() | layers.Reshape():  # A pooled map keeps its two sides of one.
                return x[0]
            case layers.Concatenate():
                joined = self.add("Concat", *x, axis=1)
                return self.add("Flatten", joined) if len(layer.output.shape) == 2 else joined
            case layers.Rescaling():
                return self.add("Add", self.add("Mul", x[0], np.array(layer.scale)), np.array(layer.offset))
            case layers.Normalization():
                mean, variance = (np.reshape(one, (-1, 1, 1)) for one in (layer.mean, layer.variance))
                return self.add("Div", self.add("Sub", x[0], mean), np.sqrt(variance))
            case layers.Activation():
                return self.activation(x[0], layer.activation)
            case layers.GlobalAveragePooling2D():
                return self.add("GlobalAveragePool", x[0])
            case layers.Add():
                return self.add("Add", *x)
            case layers.Multiply():
                return self.add("Mul", *x)
            case layers.Dense():
                y = self.add("Gemm", self.add("Flatten", x[0]), *layer.get_weights())
                return self.activation(y, layer.activation)
        raise NotImplementedError(type(layer).__name__)


def export(model: keras.Model, path: Path) -> None:
    """The file takes bytes of shape (images, 1, rows, columns), where 32 divides the rows and the columns."""
    graph = Graph()
    names = {id(model.inputs[0]): graph.add("Cast", "images", to=TensorProto.FLOAT)}
    norms = {id(one.input): one for one in model.layers if isinstance(one, layers.BatchNormalization)}
    for layer in model.layers[1:]:
        inputs = [names[id(tensor)] for tensor in keras.tree.flatten(layer.input)]
        if isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D):
            norm = norms.get(id(layer.output))
            name = graph.convolution(inputs[0], layer, norm)
            names |= {id(one.output): name for one in (layer, norm) if one}
        elif id(layer.output) not in names:
            names[id(layer.output)] = graph.layer(layer, inputs)
    images = helper.make_tensor_value_info("images", TensorProto.UINT8, ["images", 1, "rows", "columns"])
    outputs = [helper.make_empty_tensor_value_info(names[id(tensor)]) for tensor in model.outputs]
    made = helper.make_graph(graph.nodes, model.name, [images], outputs, graph.constants)
    opsets = [helper.make_opsetid("", OPSET)]
    onnx.save(helper.make_model(made, opset_imports=opsets, ir_version=IR_VERSION), path)
