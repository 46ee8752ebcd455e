"""Times `hone compile` on graphs of several shapes, each at a size and at ten times that."""

import argparse
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from racing import run

SHAPE = [1, 16, 8, 8]


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(op, inputs, [name], None, None, None, None, **attributes)
        )
        return name

    def conv(self, x: str) -> str:
        values = self.random.normal(0, 0.25, (16, 16, 1, 1)).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return self.node("Conv", x, self.weights[-1].name)


def residual_chain(b: Builder, nodes: int) -> str:
    x = "x"
    for _ in range(nodes // 3):
        x = b.node("Tanh", b.node("Add", b.conv(x), x))
    return x


def views_and_formulas(b: Builder, nodes: int) -> str:
    x = b.conv("x")
    for _ in range(nodes // 4):
        x = b.node("Transpose", b.node("Mul", x, b.node("Sigmoid", x)), perm=[0, 1, 3, 2])
        x = b.node("Add", x, "x")
    return x


def one_wide_concat(b: Builder, nodes: int) -> str:
    return b.node("Concat", *[b.node("Relu", b.conv("x")) for _ in range(nodes // 2)], axis=1)


def nested_skips(b: Builder, nodes: int) -> str:
    """Every value of the first half stays alive until the second, as in a U-Net."""
    skips = ["x"]
    for _ in range(nodes // 3):
        skips.append(b.conv(skips[-1]))
    x = skips.pop()
    while skips:
        x = b.node("Add", b.conv(x), skips.pop())
    return x


def write(build: Callable[[Builder, int], str], nodes: int, path: Path) -> None:
    b = Builder()
    output = helper.make_empty_tensor_value_info(build(b, nodes))
    data = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, SHAPE)
    graph = helper.make_graph(b.nodes, "large", [data], [output], b.weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder with hone")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10000, 100000])
    args = parser.parse_args()
    print("| Graph | " + " | ".join(f"{nodes:,} nodes" for nodes in args.nodes) + " |")
    print("| --- " * (1 + len(args.nodes)) + "|")
    for build in (residual_chain, views_and_formulas, one_wide_concat, nested_skips):
        cells = [build.__name__.replace("_", " ").capitalize()]
        for nodes in args.nodes:
            with tempfile.TemporaryDirectory() as work, ProcessPoolExecutor(1) as writer:
                # In another process, because a child inherits this one's peak memory.
                writer.submit(write, build, nodes, Path(work) / "m.onnx").result()
                hone = args.bin.resolve() / "hone"
                done = run("compile", [hone, "compile", "m.onnx", "--json"], Path(work))
            cells.append(f"{done.seconds:.1f} s, {done.peak_megabytes:.0f} MB")
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
