"""The network of models/vision/resnet9.cpp. The weights give the layers their widths."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from classifier import CIFAR_DEVIATION, CIFAR_MEAN, Classifier

LOGIT_SCALE = 0.125


def layer(halves: bool = False) -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            conv=nn.Conv2d(1, 1, 3, padding=1, bias=False),
            pool=nn.MaxPool2d(2) if halves else nn.Identity(),
            bn=nn.BatchNorm2d(1),
            relu=nn.ReLU(inplace=True),
        )
    )


class ResNet9(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.prep = layer()
        self.layer1, self.layer2, self.layer3 = (layer(halves=True) for _ in range(3))
        self.residual1, self.residual3 = (nn.Sequential(layer(), layer()) for _ in range(2))
        self.fc = nn.Linear(1, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.layer1(self.prep(x))
        x = x + self.residual1(x)
        x = self.layer3(self.layer2(x))
        x = x + self.residual3(x)
        logits: Tensor = self.fc(max_pool2d(x, x.shape[2:]).flatten(1))
        return logits * LOGIT_SCALE


class Model(Classifier):
    mean, deviation = CIFAR_MEAN, CIFAR_DEVIATION

    def network(self, settings: dict[str, str]) -> nn.Module:
        return ResNet9()
