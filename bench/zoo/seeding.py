"""Seeded inputs, and seeded weights with which a network is a fair numerical test.

Default initialisation lets activations die out or explode, so that the output ignores the input.
Here one forward pass scales each layer to the data that reaches it.
"""

import torch
from torch import Tensor, nn

LINEAR_LAYERS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.Linear)
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
# A random network that centres each ReLU's input amplifies rounding errors by 1.2 a layer. With
# the mean one deviation above zero it is 1.06.
NORM_SHIFT = 1.0
# For the last layer of a residual branch, which training starts at or near zero.
BRANCH_GAIN = 0.3
MIN_SAMPLES_PER_CHANNEL = 16


def signal(shape: tuple[int, ...]) -> Tensor:
    """Noise with detail at every scale, as in a photograph. White noise would pool to nothing."""
    total = torch.randn(shape)
    for cell in (4, 16, 64):
        coarse = torch.randn(*shape[:2], *(extent // cell + 1 for extent in shape[2:]))
        total += nn.functional.interpolate(coarse, size=shape[2:])
    return total / total.std()


def randomise(layer: nn.Module) -> None:
    if isinstance(layer, LINEAR_LAYERS):
        layer.weight.normal_()
        if layer.bias is not None:
            layer.bias.normal_(0, 0.1)
    elif isinstance(layer, BATCH_NORMS):
        gain = 1.0 if layer.weight.any() else BRANCH_GAIN
        layer.weight.uniform_(0.8 * gain, 1.2 * gain)
        layer.bias.normal_(NORM_SHIFT * gain, 0.2 * gain)
    elif isinstance(layer, nn.LayerNorm):
        layer.weight.uniform_(0.8, 1.2)
        layer.bias.normal_(0, 0.1)
    elif isinstance(layer, nn.PReLU):
        layer.weight.uniform_(0.1, 0.4)
    elif hasattr(layer, "layer_scale"):
        layer.layer_scale.uniform_(0.8 * BRANCH_GAIN, 1.2 * BRANCH_GAIN)


def scale_to_unit_output(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    layer.weight /= output.square().mean().sqrt()
    return layer.forward(*inputs)


def record_statistics(norm: nn.Module, inputs: tuple[Tensor]) -> None:
    samples = inputs[0].transpose(0, 1).flatten(1)
    if samples.shape[1] < MIN_SAMPLES_PER_CHANNEL:
        norm.running_var.fill_(samples.square().mean())
        return
    variance, mean = torch.var_mean(samples, 1)
    norm.running_mean.copy_(mean)
    # The floor keeps a nearly constant channel from amplifying its rounding errors.
    norm.running_var.copy_(variance + 0.1 * variance.mean())


def seed_weights(model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    hooks = []
    with torch.no_grad():
        for layer in model.modules():
            randomise(layer)
            if isinstance(layer, LINEAR_LAYERS):
                hooks.append(layer.register_forward_hook(scale_to_unit_output))
            elif isinstance(layer, BATCH_NORMS):
                hooks.append(layer.register_forward_pre_hook(record_statistics))
        model(*inputs)
    for hook in hooks:
        hook.remove()
