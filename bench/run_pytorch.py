"""Runs a net in PyTorch, with the flags and the JSON of `hone run`. On a GPU that means cuDNN."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from nets import INPUT, NETS, Array, Conv, Head, MaxPool, Net

WARM_UP_RUNS = 3
# Replays between two events, so that the events' own cost does not count against cuDNN.
BURST = 10

Forward = Callable[[], torch.Tensor]


def convolve(
    layer: Conv, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, z: torch.Tensor | None
) -> torch.Tensor:
    geometry = ([layer.stride] * 2, [layer.pad] * 2, [1, 1], layer.groups)
    if x.is_cuda and layer.activation == "relu":
        if z is None:
            return torch.cudnn_convolution_relu(x, weight, bias, *geometry)
        return torch.cudnn_convolution_add_relu(x, weight, z, 1.0, bias, *geometry)
    y = functional.conv2d(x, weight, bias, *geometry)
    if z is not None:
        y += z
    if layer.activation == "none":
        return y
    return y.relu_() if layer.activation == "relu" else y.clamp_(0, 6)


def prepare(net: Net, image: Array, place: Callable[[Array], torch.Tensor]) -> Forward:
    """The input is converted here, so its type and layout cost the peer no time."""
    data = place(image)
    weights = {
        name: (place(layer.weight), place(layer.bias))
        for name, layer in net.layers.items()
        if not isinstance(layer, MaxPool)
    }
    last_reader = {layer.source: name for name, layer in net.layers.items()} | {
        layer.residual: name
        for name, layer in net.layers.items()
        if isinstance(layer, Conv) and layer.residual
    }

    def forward() -> torch.Tensor:
        values = {INPUT: data}
        for name, layer in net.layers.items():
            x = values[layer.source]
            if isinstance(layer, MaxPool):
                x = functional.max_pool2d(x, 3, 2, 1)
            elif isinstance(layer, Head):
                x = functional.linear(x.mean((2, 3)), *weights[name])
            else:
                z = values[layer.residual] if layer.residual else None
                x = convolve(layer, x, *weights[name], z)
            # Memory that is freed is used again, and stays in the cache, as in an nn.Module.
            values = {key: value for key, value in values.items() if last_reader[key] != name}
            values[name] = x
        return x

    return forward


def time_on_gpu(forward: Forward, repeat: int) -> tuple[torch.Tensor, list[float]]:
    # cuDNN tries its algorithms in the first run, which a capture would not allow.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = forward()

    # Nothing waits between the bursts, so the GPU never waits for Python. The first is a warm-up.
    events = [torch.cuda.Event(enable_timing=True) for _ in range(1 + max(1, repeat // BURST))]
    for event in events:
        for _ in range(BURST):
            graph.replay()
        event.record()
    torch.cuda.synchronize()
    return output.cpu(), [start.elapsed_time(end) / BURST for start, end in pairwise(events)]


def time_on_cpu(forward: Forward, repeat: int) -> tuple[torch.Tensor, list[float]]:
    output = forward()
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        forward()
        times.append(1e3 * (time.perf_counter() - start))
    return output, times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("net", choices=NETS)
    parser.add_argument("--device", choices=["cuda", "cpu", "any"], required=True)
    parser.add_argument("--precision", choices=["fp32", "tf32", "fp16"], default="fp32")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--inputs", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--repeat", type=int, required=True)
    args = parser.parse_args()

    on_gpu = args.device == "cuda" or (args.device == "any" and torch.cuda.is_available())
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    # PyTorch's default is TF32 for convs, even in float32.
    torch.backends.cudnn.allow_tf32 = args.precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"

    def place(array: Array) -> torch.Tensor:
        dtype = torch.float16 if args.precision == "fp16" else torch.float32
        tensor = torch.from_numpy(array).to("cuda" if on_gpu else "cpu", dtype)
        if args.channels_last and array.ndim == 4:
            return tensor.to(memory_format=torch.channels_last)
        return tensor

    forward = prepare(NETS[args.net](), np.load(args.inputs)[INPUT], place)
    output, times = (time_on_gpu if on_gpu else time_on_cpu)(forward, args.repeat)
    np.savez(args.output, output_0=output.float().numpy())
    peer = f"PyTorch {torch.__version__} on the CPU"
    if on_gpu:
        cudnn, gpu = torch.backends.cudnn.version(), torch.cuda.get_device_name()
        peer = f"cuDNN {cudnn} through PyTorch {torch.__version__} on {gpu}"
    print(json.dumps({"median_ms": statistics.median(times), "peer": peer, "on_gpu": on_gpu}))


if __name__ == "__main__":
    main()
