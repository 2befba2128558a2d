"""torchvision's networks, with the stems and heads that RAPID uses at 32×32."""

from torch import nn
from torchvision import models
from torchvision.models import vgg

from miaudit.config.recipe import Vision
from miaudit.errors import AuditError

SMALLEST_SIDE = 32


def vision_network(settings: Vision, shape: tuple[int, ...], classes: int) -> nn.Module:
    """Return the torchvision network that `settings` names, untrained."""
    channels, height, width = shape
    if min(height, width) < SMALLEST_SIDE:
        raise AuditError(
            f"{settings.kind} needs images of at least 32×32, and these are {width}×{height}. "
            "Use `kind: cnn`."
        )
    build = {
        "vgg16": _vgg16,
        "resnet50": _resnet50,
        "densenet121": _densenet121,
        "mobilenet_v2": _mobilenet_v2,
    }[settings.kind]
    return build(channels, classes)


def _stem(channels: int, width: int, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(channels, width, 3, padding=1, bias=bias)


def _vgg16(channels: int, classes: int) -> nn.Module:
    features = vgg.make_layers(vgg.cfgs["D"], batch_norm=True)
    features[0] = _stem(channels, 64, bias=True)
    return nn.Sequential(features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, classes))


def _resnet50(channels: int, classes: int) -> nn.Module:
    network = models.resnet50(num_classes=classes)
    network.conv1 = _stem(channels, 64)
    return network


def _densenet121(channels: int, classes: int) -> nn.Module:
    network = models.densenet121(num_classes=classes)
    network.features.conv0 = _stem(channels, 64)
    return network


def _mobilenet_v2(channels: int, classes: int) -> nn.Module:
    network = models.mobilenet_v2(num_classes=classes, dropout=0.2)
    network.features[0][0] = _stem(channels, 32)
    network.features[2].conv[1][0].stride = (1, 1)  # the 24-channel stage's depthwise convolution
    return network
