"""Writes the operator test cases of the installed `onnx` package, in ONNX's test-folder layout."""

import argparse
import warnings
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

Message: TypeAlias = onnx.TensorProto | onnx.SequenceProto | onnx.OptionalProto | onnx.MapProto


def to_message(value: object, info: onnx.ValueInfoProto) -> Message:
    """The message that holds a value of the type that the graph declares."""
    if isinstance(value, onnx.TensorProto):
        return value
    match info.type.WhichOneof("value"):
        case "sequence_type":
            return numpy_helper.from_list(value, info.name)
        case "optional_type":
            return numpy_helper.from_optional(value, info.name)
        case "map_type":
            return numpy_helper.from_dict(value, info.name)
        case _:
            return numpy_helper.from_array(np.asarray(value), info.name)


def write_case(case: TestCase, folder: Path) -> None:
    assert case.model is not None and case.data_sets is not None
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / "model.onnx")
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir(exist_ok=True)
        for role, values, infos in (
            ("input", inputs, graph.input),
            ("output", outputs, graph.output),
        ):
            for index, (value, info) in enumerate(zip(values, infos, strict=False)):
                message = to_message(value, info)
                (data / f"{role}_{index}.pb").write_bytes(message.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    args = parser.parse_args()
    # The cases overflow and divide by zero on purpose.
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        write_case(case, args.folder / case.name)
    print(f"Wrote {len(cases)} cases of onnx {onnx.__version__} to {args.folder}")


if __name__ == "__main__":
    main()
