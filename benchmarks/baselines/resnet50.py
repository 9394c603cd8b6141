"""torchvision's ResNet."""

from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck, ResNet

from classifier import Classifier
from pixels import IMAGENET_DEVIATION, IMAGENET_MEAN


class Model(Classifier):
    mean = IMAGENET_MEAN
    deviation = IMAGENET_DEVIATION

    def network(self, settings: dict[str, str]) -> nn.Module:
        block = Bottleneck if settings["block"] == "bottleneck" else BasicBlock
        network: nn.Module = ResNet(block, [int(settings[f"blocks{stage}"]) for stage in range(1, 5)])
        return network
