"""torchvision's Inception-v3, without the auxiliary head and the dropout."""

from torch import nn
from torchvision.models import Inception3

from classifier import Classifier


class Model(Classifier):
    mean = deviation = (0.5, 0.5, 0.5)

    def network(self, settings: dict[str, str]) -> nn.Module:
        network: nn.Module = Inception3(aux_logits=False, init_weights=False, dropout=0)
        return network
