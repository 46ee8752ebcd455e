"""Rewrites a graph's strided convs into the two forms in which tf2onnx leaves their padding.

Both keep the output's size, given that the input's extents are even.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def pads_if_strided(node: onnx.NodeProto) -> list[int] | None:
    """The node's own list, which can be assigned to."""
    attributes = {attribute.name: attribute.ints for attribute in node.attribute}
    strided = node.op_type == "Conv" and max(attributes["strides"]) > 1
    return attributes["pads"] if strided else None


def use_same_padding(model: onnx.ModelProto) -> None:
    """TensorFlow's SAME puts the odd row and column at the end."""
    for node in model.graph.node:
        if pads := pads_if_strided(node):
            pads[:2] = [pad - 1 for pad in pads[:2]]


def use_padding_layers(model: onnx.ModelProto) -> None:
    """Keras's ZeroPadding2D before an unpadded conv becomes a Pad between two Transposes."""
    nodes = []
    for node in model.graph.node:
        if pads := pads_if_strided(node):
            top, left, bottom, right = pads
            amounts, nhwc, padded, nchw = (
                f"{node.name}/{part}:0" for part in ("paddings", "nhwc", "Pad", "nchw")
            )
            values = np.array([0, top, left, 0, 0, bottom - 1, right - 1, 0], np.int64)
            model.graph.initializer.append(numpy_helper.from_array(values, amounts))
            nodes += [
                helper.make_node("Transpose", [node.input[0]], [nhwc], perm=[0, 2, 3, 1]),
                helper.make_node("Pad", [nhwc, amounts], [padded]),
                helper.make_node("Transpose", [padded], [nchw], perm=[0, 3, 1, 2]),
            ]
            node.input[0] = nchw
            pads[:] = [0] * 4
        nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
