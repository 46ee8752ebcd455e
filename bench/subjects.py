"""Finds the models in a folder, and the inputs that go with each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper


@dataclass(frozen=True)
class Subject:
    name: str
    model: Path
    # Each is an .npz file, or a data set of ONNX's test-folder layout.
    inputs: list[Path]

    def input_files(self, work: Path) -> list[Path]:
        """The inputs as .npz files. Data sets are converted into `work`."""
        if not self.inputs:
            raise FileNotFoundError(f"there are no inputs beside {self.model}")
        return [self.convert(path, work) if path.is_dir() else path for path in self.inputs]

    def convert(self, data_set: Path, work: Path) -> Path:
        graph = onnx.load(self.model, load_external_data=False).graph
        weights = {tensor.name for tensor in graph.initializer}
        names = [info.name for info in graph.input if info.name not in weights]
        arrays = {
            name: numpy_helper.to_array(onnx.load_tensor(data_set / f"input_{index}.pb"))
            for index, name in enumerate(names)
        }
        path = work / f"{data_set.name}.npz"
        np.savez(path, **arrays)
        return path


def find_subjects(folder: Path) -> list[Subject]:
    """NAME/model.onnx has its data sets. NAME.onnx has NAME.npz, or else every other .npz."""
    subjects = [
        Subject(model.parent.name, model, sorted(model.parent.glob("test_data_set_*")))
        for model in sorted(folder.glob("*/model.onnx"))
    ]
    common = [
        path for path in sorted(folder.glob("*.npz")) if not path.with_suffix(".onnx").exists()
    ]
    for model in sorted(folder.glob("*.onnx")):
        own = model.with_suffix(".npz")
        subjects.append(Subject(model.stem, model, [own] if own.exists() else common))
    return subjects
