"""An image classifier: a module, where possible torchvision's own, on the job's weights."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from modes import Compilation
from training import Baseline, Tensors

CIFAR_MEAN = (0.4914, 0.4822, 0.4465)
CIFAR_DEVIATION = (0.2470, 0.2435, 0.2616)


def adopt(network: nn.Module, weights: Tensors) -> None:
    """Layers take their sizes from their weights, so one network serves every width."""
    for name in network.state_dict():
        path, _, attribute = name.rpartition(".")
        layer = network.get_submodule(path)
        delattr(layer, attribute)
        # A fixed momentum has no use for the count, and adding to it is a launch a layer.
        setattr(layer, attribute, None if attribute == "num_batches_tracked" else weights[name])


def make_optimizer(weights: list[Tensor], settings: dict[str, str]) -> torch.optim.Optimizer:
    kind, momentum, decay = (
        settings["optimizer"],
        float(settings["momentum"]),
        float(settings["weight_decay"]),
    )
    on_gpu = weights[0].is_cuda
    if kind == "adam":
        return torch.optim.Adam(
            weights, betas=(momentum, 0.999), weight_decay=decay, fused=True, capturable=on_gpu
        )
    if kind == "rmsprop":
        return torch.optim.RMSprop(weights, weight_decay=decay, foreach=True, capturable=on_gpu)
    return torch.optim.SGD(
        weights,
        momentum=0 if kind == "sgd" else momentum,
        weight_decay=decay,
        nesterov=kind == "nesterov",
        fused=True,
    )


class Classifier(Baseline):
    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]

    @abstractmethod
    def network(self, settings: dict[str, str]) -> nn.Module: ...

    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        with torch.device("meta"):
            self.module = self.network(settings)
        adopt(self.module, weights)
        like = next(iter(weights.values()))
        deviation = like.new_tensor(self.deviation).view(3, 1, 1)
        self._scale = 1 / (255 * deviation)
        self._shift = -like.new_tensor(self.mean).view(3, 1, 1) / deviation
        self._narrow = dtype == torch.bfloat16
        self._loss = torch.compile(
            self._forward, fullgraph=True, dynamic=False, disable=compilation == "none"
        )
        self._smoothing = float(settings["label_smoothing"])
        self.optimizers = [make_optimizer([one for one in weights.values() if one.requires_grad], settings)]

    def prepare(self, tensors: Tensors) -> Tensors:
        return {**tensors, "labels": tensors["labels"].long()}

    def normalized(self, images: Tensor) -> Tensor:
        # The bytes are channels-last as they come.
        x = torch.addcmul(self._shift, images.permute(0, 3, 1, 2).to(self._scale.dtype), self._scale)
        return x.contiguous(memory_format=torch.channels_last)

    def _forward(self, images: Tensor, labels: Tensor, *draws: Tensor) -> Tensor:
        x = self.normalized(images)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self._narrow, cache_enabled=False):
            return cross_entropy(self.module(x, *draws), labels, label_smoothing=self._smoothing)

    def loss(self, batch: Tensors) -> Tensor:
        sites = sum(name.startswith("draws.") for name in batch)
        return self._loss(
            batch["images"], batch["labels"], *(batch[f"draws.{site}"] for site in range(sites))
        )
