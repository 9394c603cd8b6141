"""The network of models/vision/resnet56.cpp. The weights give the layers their widths."""

from torch import Tensor, nn
from torch.nn.functional import pad, relu

from classifier import CIFAR_DEVIATION, CIFAR_MEAN, Classifier

STAGES = 3


def convolution(stride: int = 1) -> nn.Module:
    return nn.Conv2d(1, 1, 3, stride, padding=1, bias=False)


class Block(nn.Module):
    def __init__(self, widens: bool, survival: float) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(2 if widens else 1), nn.BatchNorm2d(1)
        self.conv2, self.bn2 = convolution(), nn.BatchNorm2d(1)
        self._widens, self._survival = widens, survival

    def forward(self, x: Tensor, draws: Tensor | None) -> Tensor:
        y = self.bn2(self.conv2(relu(self.bn1(self.conv1(x)), inplace=True)))
        if draws is not None:
            y = y * ((draws < self._survival).to(y.dtype) / self._survival).view(-1, 1, 1, 1)
        if self._widens:
            x = pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, x.shape[1]))
        return relu(y + x, inplace=True)


class ResNet(nn.Module):
    def __init__(self, count: int, last_drop: float) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(), nn.BatchNorm2d(1)
        self._blocks = [
            Block(at > 0 and at % count == 0, 1 - last_drop * (at + 1) / (STAGES * count))
            for at in range(STAGES * count)
        ]
        for stage in range(STAGES):
            self.add_module(
                f"layer{stage + 1}", nn.ModuleList(self._blocks[stage * count : (stage + 1) * count])
            )
        self.fc = nn.Linear(1, 1)

    def forward(self, x: Tensor, *draws: Tensor) -> Tensor:
        x = relu(self.bn1(self.conv1(x)), inplace=True)
        for at, block in enumerate(self._blocks):
            x = block(x, draws[at] if draws else None)
        logits: Tensor = self.fc(x.mean((2, 3)))
        return logits


class Model(Classifier):
    mean, deviation = CIFAR_MEAN, CIFAR_DEVIATION

    def network(self, settings: dict[str, str]) -> nn.Module:
        return ResNet(int(settings["blocks"]), float(settings["stochastic_depth"]))
