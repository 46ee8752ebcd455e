"""Runs a compiled module through runtime/hone_module.h, in the loop that times the peers."""

import argparse
import ctypes
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from timing_loop import Arrays, Forward, run_side

ABI_VERSION = 1
MAX_RANK = 8
ERROR_BYTES = 256
DTYPES = {1: "f4", 2: "u1", 3: "i1", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("device", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
    )


class Port(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("bytes", c_int64), ("tensor", Tensor))


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("threads", c_int32),
        ("workspace", c_void_p),
        ("stream", c_void_p),
        ("gpu", c_int32),
        ("gpu_seconds", c_void_p),
    )


class Module(ctypes.Structure):
    """The descriptor, as far as `run`."""

    _fields_ = (
        ("abi_version", c_int32),
        ("threads", c_int32),
        *((text, c_char_p) for text in ("name", "target", "cpu_features", "built_with")),
        *((count, c_int32) for count in ("input_count", "output_count", "kernel_count")),
        ("inputs", POINTER(Port)),
        ("outputs", POINTER(Port)),
        ("kernels", c_void_p),
        ("create", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("run", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)),
    )


class Binding:
    """An array and the tensor that points at it. NumPy sees it at the tensor's present shape."""

    def __init__(self, tensor: Tensor, array: np.ndarray[Any, Any]) -> None:
        self.tensor, self.array = tensor, array
        tensor.data = array.ctypes.data

    def __array__(self, dtype: None = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        shape = self.tensor.shape[: self.tensor.rank]
        return np.ndarray(shape, DTYPES[self.tensor.dtype], self.array)


class Runner:
    def __init__(self, args: argparse.Namespace, inputs: Arrays) -> None:
        entry = ctypes.CDLL(str(args.model.resolve())).model_module
        entry.restype = POINTER(Module)
        module = entry().contents
        if module.abi_version != ABI_VERSION:
            raise RuntimeError(f"{args.model} has ABI {module.abi_version}, not {ABI_VERSION}")
        self.run, self.context = module.run, c_void_p()
        self.error = ctypes.create_string_buffer(ERROR_BYTES)
        options = Options(ctypes.sizeof(Options), args.threads)
        self.check(module.create(byref(module), byref(options), byref(self.context), self.error))

        given, wanted = module.inputs[: module.input_count], module.outputs[: module.output_count]
        self.inputs = (Tensor * len(given))(*(port.tensor for port in given))
        self.outputs = (Tensor * len(wanted))(*(port.tensor for port in wanted))
        self.sources = []
        for port, tensor in zip(given, self.inputs, strict=True):
            array = inputs[port.name.decode()]
            if array.nbytes != port.bytes or array.dtype != np.dtype(DTYPES[tensor.dtype]):
                raise ValueError(f"{port.name.decode()} cannot be {array.dtype} {array.shape}")
            self.sources.append(Binding(tensor, array))
        self.results = [
            Binding(tensor, np.empty(port.bytes, np.uint8))
            for port, tensor in zip(wanted, self.outputs, strict=True)
        ]

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.error.value.decode())

    def __call__(self) -> list[Binding]:
        self.check(self.run(self.context, self.inputs, self.outputs, self.error))
        return self.results


def load(args: argparse.Namespace, inputs: Arrays) -> Forward:
    return Runner(args, inputs)


if __name__ == "__main__":
    run_side(load, f"ABI {ABI_VERSION}")
