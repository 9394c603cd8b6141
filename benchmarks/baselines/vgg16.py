"""torchvision's VGG-16."""

from torch import nn
from torchvision.models.vgg import VGG, cfgs, make_layers

from classifier import Classifier
from pixels import IMAGENET_DEVIATION, IMAGENET_MEAN


class Model(Classifier):
    mean = IMAGENET_MEAN
    deviation = IMAGENET_DEVIATION

    def network(self, settings: dict[str, str]) -> nn.Module:
        network: nn.Module = VGG(
            make_layers(cfgs["D"]), init_weights=False, dropout=float(settings["dropout"])
        )
        return network
