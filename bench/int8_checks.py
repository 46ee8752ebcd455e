"""ONNX Runtime's quantiser, and its unoptimised operators as the definition of each layer."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from racing import run


class Reader:
    def __init__(self, samples: np.ndarray) -> None:
        self.feeds = iter({"data": sample[None]} for sample in samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize_with_onnxruntime(model: Path, samples: np.ndarray, method: str, output: Path) -> None:
    """QDQ with uint8 activations and int8 weights by filter, which is its fastest on x86."""
    methods = {
        name.lower(): each for name, each in quantization.CalibrationMethod.__members__.items()
    }
    prepared = output.with_suffix(".partial.onnx")
    quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        prepared,
        Reader(samples),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=methods[method],
    )
    prepared.rename(output)


def literal_session(model: Path | bytes) -> Any:  # noqa: ANN401
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def logits_error(quantized: Path, model: Path, samples: np.ndarray) -> float:
    """The relative L2 error against float32, with both models in ONNX Runtime."""
    got, wanted = (
        np.stack([session.run(None, {"data": sample[None]})[0] for sample in samples])
        for session in (onnxruntime.InferenceSession(quantized), literal_session(model))
    )
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


def largest_step(path: Path, data: np.ndarray, hone: Path, work: Path) -> tuple[int, float]:
    """How far hone's codes are from each layer's definition, given hone's codes as its inputs.

    Returns the most steps, and the share of codes that differ at all.
    """
    model = onnx.load(path)
    graph = model.graph
    names = [node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"]
    del graph.output[:]
    graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in names)
    onnx.save(model, work / "layers.onnx")
    np.savez(work / "in.npz", data=data)
    flags = ["--json", "--no-records", "--inputs", "in.npz", "--output", "layers.npz"]
    run("layers", [hone, "run", "layers.onnx", *flags], work)
    outputs = np.load(work / "layers.npz")
    given = {f"{name} from hone": outputs[f"output_{index}"] for index, name in enumerate(names)}

    for name, codes in given.items():
        graph.input.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, codes.shape)
        )
    for node in graph.node:
        node.input[:] = [f"{name} from hone" if name in names else name for name in node.input]
    defined = literal_session(model.SerializeToString()).run(None, given | {"data": data})
    gaps = np.concatenate(
        [
            np.abs(a.astype(np.int16) - b).ravel()
            for a, b in zip(given.values(), defined, strict=True)
        ]
    )
    return int(gaps.max()), float(np.mean(gaps > 0))
