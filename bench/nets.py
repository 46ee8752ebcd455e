"""Seeded classifiers as lists of layers, from which both the ONNX file and the peer are made.

They have torchvision's shapes, with each batch norm already folded into its conv.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

INPUT = "data"
CLASSES = 1000
# Keeps the sum of many residual branches within fp16's range.
BRANCH_GAIN = 0.5

Array = NDArray[np.float32]
Activation = Literal["none", "relu", "relu6"]


@dataclass(frozen=True)
class Conv:
    source: str
    weight: Array
    bias: Array
    stride: int
    pad: int
    groups: int
    residual: str | None
    activation: Activation


@dataclass(frozen=True)
class MaxPool:
    """3x3, with a stride of 2 and a pad of 1."""

    source: str


@dataclass(frozen=True)
class Head:
    """A global average and a dense layer."""

    source: str
    weight: Array
    bias: Array


Layer = Conv | MaxPool | Head


class Net:
    """Each layer is filed under the name of its output. The last is the net's."""

    def __init__(self) -> None:
        self.layers: dict[str, Layer] = {}
        self.channels = {INPUT: 3}
        self.generator = np.random.default_rng(1)

    def random(self, limit: float, *shape: int) -> Array:
        return self.generator.uniform(-limit, limit, shape).astype(np.float32)

    def add(self, layer: Layer, channels: int) -> str:
        name = f"{type(layer).__name__.lower()}{len(self.layers)}"
        self.layers[name] = layer
        self.channels[name] = channels
        return name

    def conv(
        self,
        x: str,
        filters: int,
        kernel: int,
        stride: int = 1,
        activation: Activation = "relu",
        groups: int = 1,
        residual: str | None = None,
    ) -> str:
        depth = self.channels[x] // groups
        gain = BRANCH_GAIN if residual or activation == "none" else 1
        limit = gain * (6 / (depth * kernel**2)) ** 0.5
        weight, bias = self.random(limit, filters, depth, kernel, kernel), self.random(0.1, filters)
        layer = Conv(x, weight, bias, stride, kernel // 2, groups, residual, activation)
        return self.add(layer, filters)

    def finish(self, x: str) -> "Net":
        limit = self.channels[x] ** -0.5
        weight = self.random(limit, CLASSES, self.channels[x])
        self.add(Head(x, weight, self.random(limit, CLASSES)), CLASSES)
        return self


def resnet(depths: list[int], bottleneck: bool) -> Net:
    net = Net()
    x = net.add(MaxPool(net.conv(INPUT, 64, 7, 2)), 64)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        filters = 4 * width if bottleneck else width
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            y = net.conv(net.conv(x, width, 1) if bottleneck else x, width, 3, stride)
            if stride > 1 or net.channels[x] != filters:
                x = net.conv(x, filters, 1, stride, "none")
            x = net.conv(y, filters, 1 if bottleneck else 3, residual=x)
    return net.finish(x)


def mobilenet_v2() -> Net:
    net = Net()
    x = net.conv(INPUT, 32, 3, 2, "relu6")
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (filters, depth, stride) in enumerate(stages):
        for block in range(depth):
            y = net.conv(x, 6 * net.channels[x], 1, 1, "relu6") if stage > 0 else x
            width = net.channels[y]
            y = net.conv(y, width, 3, 1 if block else stride, "relu6", groups=width)
            x = net.conv(y, filters, 1, 1, "none", residual=x if block else None)
    return net.finish(net.conv(x, 1280, 1, 1, "relu6"))


NETS: dict[str, Callable[[], Net]] = {
    "resnet50": partial(resnet, [3, 4, 6, 3], bottleneck=True),
    "resnet18": partial(resnet, [2, 2, 2, 2], bottleneck=False),
    "mobilenetv2": mobilenet_v2,
}


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, *values: int | str | bytes) -> bytes:
    """A protobuf field. A GPU's host may not have the onnx package."""
    parts = []
    for value in values:
        if isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


def to_onnx(net: Net, shape: list[int]) -> bytes:
    """The numbers of the fields and types are those of onnx.proto."""
    float_type, int_attribute, ints_attribute = 1, 2, 7
    nodes: list[bytes] = []
    constants: list[bytes] = []

    def constant(array: Array) -> str:
        name = f"constant{len(constants)}"
        header = field(1, *array.shape) + field(2, float_type) + field(8, name)
        constants.append(header + field(9, array.tobytes()))
        return name

    def attribute(name: str, value: int | list[int]) -> bytes:
        if isinstance(value, int):
            return field(1, name) + field(3, value) + field(20, int_attribute)
        return field(1, name) + field(8, *value) + field(20, ints_attribute)

    def node(op: str, inputs: list[str], **attributes: int | list[int]) -> str:
        name = f"{op}{len(nodes)}"
        written = field(5, *(attribute(*item) for item in attributes.items()))
        nodes.append(field(1, *inputs) + field(2, name) + field(3, name) + field(4, op) + written)
        return name

    def port(name: str, extents: list[int]) -> bytes:
        dimensions = field(1, *(field(1, extent) for extent in extents))
        return field(1, name) + field(2, field(1, field(1, float_type) + field(2, dimensions)))

    names = {INPUT: INPUT}
    for name, layer in net.layers.items():
        x = names[layer.source]
        if isinstance(layer, MaxPool):
            x = node("MaxPool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        elif isinstance(layer, Head):
            x = node("Flatten", [node("GlobalAveragePool", [x])])
            x = node("Gemm", [x, constant(layer.weight), constant(layer.bias)], transB=1)
        else:
            inputs = [x, constant(layer.weight), constant(layer.bias)]
            strides, pads = [layer.stride] * 2, [layer.pad] * 4
            x = node("Conv", inputs, strides=strides, pads=pads, group=layer.groups)
            if layer.residual:
                x = node("Add", [x, names[layer.residual]])
            if layer.activation == "relu":
                x = node("Relu", [x])
            elif layer.activation == "relu6":
                x = node("Clip", [x, *(constant(np.array(end, np.float32)) for end in (0, 6))])
        names[name] = x
    ports = field(11, port(INPUT, shape)) + field(12, port(x, [shape[0], CLASSES]))
    graph = field(1, *nodes) + field(2, "main") + field(5, *constants) + ports
    ir_version, opset = 8, 17
    return field(1, ir_version) + field(7, graph) + field(8, field(2, opset))
