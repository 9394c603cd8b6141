"""torchvision's VGG-16."""

from torch import nn
from torchvision.models.vgg import VGG, cfgs, make_layers

from classifier import Classifier


class Model(Classifier):
    mean = (0.485, 0.456, 0.406)
    deviation = (0.229, 0.224, 0.225)

    def network(self, settings: dict[str, str]) -> nn.Module:
        network: nn.Module = VGG(
            make_layers(cfgs["D"]), init_weights=False, dropout=float(settings["dropout"])
        )
        return network
