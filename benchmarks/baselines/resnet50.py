"""torchvision's ResNet."""

from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck, ResNet

from classifier import Classifier


class Model(Classifier):
    mean = (0.485, 0.456, 0.406)
    deviation = (0.229, 0.224, 0.225)

    def network(self, settings: dict[str, str]) -> nn.Module:
        block = Bottleneck if settings["block"] == "bottleneck" else BasicBlock
        network: nn.Module = ResNet(block, [int(settings[f"blocks{stage}"]) for stage in range(1, 5)])
        return network
