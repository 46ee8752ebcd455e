"""Every model of the zoo, spread over exporters and opsets."""

from functools import partial

import timm
import torch
from torch import nn
from torchvision import models

from zoo import classifiers, darknet, image_to_image, sequences, ssd, yolov8
from zoo.export import Form, Inputs, Recipe
from zoo.seeding import signal
from zoo.tensorflow_forms import use_padding_layers, use_same_padding

DYNAMO, TRACED, MODEL_ZOO = Form.DYNAMO, Form.TRACED, Form.MODEL_ZOO


def data(*shape: int) -> Inputs:
    return lambda: {"data": signal((1, *shape))}


def image(size: int) -> Inputs:
    return data(3, size, size)


def nhwc_image(size: int) -> Inputs:
    return lambda: {"images:0": signal((1, 3, size, size)).permute(0, 2, 3, 1).contiguous()}


def steps() -> dict[str, torch.Tensor]:
    return {"steps": torch.randn(1, 32, sequences.LSTM_INPUTS)}


def transformer(repository: str, form: Form, opset: int) -> Recipe:
    attention = "sdpa" if form is DYNAMO else "eager"
    build = partial(sequences.Transformer, repository, attention)
    return Recipe(build, sequences.tokens, form, opset, trained=True)


IMAGENET = image(224)
DISTILBERT = "distilbert/distilbert-base-uncased"
GPT2 = "openai-community/gpt2"
resnet50_v1 = partial(models.resnet50, zero_init_residual=True)
resnet50_v2 = partial(timm.create_model, "resnetv2_50")
inception_v3 = partial(
    models.inception_v3, aux_logits=False, transform_input=True, init_weights=False
)
mobilenet_v1 = partial(timm.create_model, "mobilenetv1_100")
yolov4_keras = partial(darknet.YoloV4, darknet.SpelledOutMish)

RECIPES = {
    "resnet50_v1": Recipe(resnet50_v1, IMAGENET, MODEL_ZOO, 7),
    "resnet50_v2": Recipe(resnet50_v2, IMAGENET, MODEL_ZOO, 8),
    "vgg16": Recipe(partial(models.vgg16, init_weights=False), IMAGENET, MODEL_ZOO, 7),
    "squeezenet": Recipe(models.squeezenet1_1, IMAGENET, TRACED, 12),
    "densenet121": Recipe(models.densenet121, IMAGENET, MODEL_ZOO, 9),
    "inception_v3": Recipe(inception_v3, image(299), TRACED, 13),
    "mobilenet_v1": Recipe(mobilenet_v1, IMAGENET, TRACED, 10),
    "mobilenet_v2": Recipe(models.mobilenet_v2, IMAGENET, TRACED, 12),
    "mobilenet_v3": Recipe(models.mobilenet_v3_large, IMAGENET, DYNAMO, 22),
    "shufflenet_v1": Recipe(classifiers.shufflenet_v1, IMAGENET, MODEL_ZOO, 9),
    "shufflenet_v2": Recipe(models.shufflenet_v2_x1_0, IMAGENET, TRACED, 10),
    "efficientnet_b0": Recipe(models.efficientnet_b0, IMAGENET, DYNAMO, 18),
    "efficientnet_lite4": Recipe(
        classifiers.efficientnet_lite4, nhwc_image(224), TRACED, 11, use_same_padding
    ),
    "regnet_y_800mf": Recipe(models.regnet_y_800mf, IMAGENET, DYNAMO, 23),
    "convnext_tiny": Recipe(models.convnext_tiny, IMAGENET, DYNAMO, 20),
    "convnext_tiny_traced": Recipe(models.convnext_tiny, IMAGENET, TRACED, 13),
    "tiny_yolov2": Recipe(darknet.tiny_yolov2, image(416), MODEL_ZOO, 8),
    "yolov2": Recipe(darknet.yolov2, image(416), MODEL_ZOO, 9),
    "yolov4": Recipe(yolov4_keras, nhwc_image(416), TRACED, 11, use_padding_layers),
    "yolov4_softplus": Recipe(partial(darknet.YoloV4, nn.Mish), nhwc_image(416), TRACED, 15),
    "yolov8n": Recipe(yolov8.YoloV8, image(yolov8.SIZE), TRACED, 17),
    "yolov8n_dynamo": Recipe(yolov8.YoloV8, image(yolov8.SIZE), DYNAMO, 21),
    # With this seed the best 201 scores are 3e-5 or more apart, so rounding cannot reorder them.
    "ssd_resnet34": Recipe(ssd.Ssd, image(1200), TRACED, 10, ssd.append_selection, seed=8),
    "arcface": Recipe(classifiers.arcface, image(112), MODEL_ZOO, 8),
    "unet": Recipe(partial(image_to_image.unet, bilinear=False), image(256), DYNAMO, 19),
    "unet_bilinear": Recipe(partial(image_to_image.unet, bilinear=True), image(256), TRACED, 16),
    "super_resolution": Recipe(image_to_image.super_resolution, data(1, 224, 224), MODEL_ZOO, 10),
    "resnet18_3d": Recipe(models.video.r3d_18, data(3, 16, 112, 112), TRACED, 14),
    "conv1d": Recipe(sequences.conv1d_net, data(1, 16000), DYNAMO, 20),
    "lstm_unrolled": Recipe(sequences.UnrolledLstm, steps, DYNAMO, 20),
    "lstm_operator": Recipe(sequences.OperatorLstm, steps, TRACED, 14),
    "distilbert": transformer(DISTILBERT, DYNAMO, 20),
    "distilbert_traced": transformer(DISTILBERT, TRACED, 14),
    "gpt2": transformer(GPT2, DYNAMO, 20),
    "gpt2_traced": transformer(GPT2, TRACED, 14),
}
