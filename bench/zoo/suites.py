"""The classifiers that `make bench` races, at any batch and image size.

All have static shapes and folded batch norms, at opset 17: the form that suits every peer.
"""

from collections.abc import Callable
from functools import partial

import timm
from torch import Tensor, nn
from torchvision import models

from zoo.catalogue import inception_v3
from zoo.export import Form, Recipe
from zoo.photographs import photographs
from zoo.seeding import signal

OPSET = 17
VGG_STRIDE, VGG_MAP = 32, 7


def vgg16(size: int) -> nn.Module:
    """ONNX has no adaptive pool, so a plain one brings a larger map to the dense layers' 7x7."""
    model = models.vgg16(init_weights=False)
    extent = size // VGG_STRIDE
    stride = extent // VGG_MAP
    if stride == 0:
        raise ValueError(f"VGG needs an image of {VGG_STRIDE * VGG_MAP} or more, not {size}")
    model.avgpool = nn.AvgPool2d(extent - (VGG_MAP - 1) * stride, stride)
    return model


def suites(batch: int, image: int | None) -> dict[str, dict[str, Recipe]]:
    """Recipes by suite and name. Without `image`, each model has its usual size."""

    def classifier(
        build: Callable[[], nn.Module], usual: int = 224, trained: bool = False
    ) -> Recipe:
        size = image or usual

        def inputs() -> dict[str, Tensor]:
            return {"data": photographs(batch, size) if trained else signal((batch, 3, size, size))}

        return Recipe(build, inputs, Form.TRACED, OPSET, trained=trained)

    def pretrained(repository: str) -> Recipe:
        build = partial(timm.create_model, f"hf_hub:{repository}", pretrained=True)
        return classifier(build, trained=True)

    return {
        "eight": {
            "resnet18": pretrained("timm/resnet18.a1_in1k"),
            "resnet50": pretrained("timm/resnet50.a1_in1k"),
            "mobilenet_v2": classifier(models.mobilenet_v2),
            "efficientnet_b0": classifier(models.efficientnet_b0),
            "squeezenet": classifier(models.squeezenet1_1),
            "densenet121": classifier(models.densenet121),
            "inception_v3": classifier(inception_v3, 299),
            "vgg16": classifier(partial(vgg16, image or 224)),
        },
        # These show whether speed carries over to other architectures, so do not profile them.
        "unseen": {
            "mnasnet": classifier(models.mnasnet1_0),
            "googlenet": classifier(
                partial(models.googlenet, aux_logits=False, init_weights=False)
            ),
            "resnext50": classifier(partial(models.resnext50_32x4d, zero_init_residual=True)),
            "dla34": classifier(partial(timm.create_model, "dla34")),
            "ghostnet": classifier(partial(timm.create_model, "ghostnet_100")),
        },
    }
