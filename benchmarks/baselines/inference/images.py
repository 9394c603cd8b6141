"""An image classifier's best guesses."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from classifier import Classifier
from inference.answerer import Answerer, constant
from modes import Compilation
from training import Batch, GraphedStep, Tensors, channels_last

GUESSES = 5


def fold_norms(network: nn.Module) -> None:
    """A norm that is declared right after a convolution is taken to read its result."""
    for module in list(network.modules()):
        layers = [(name, one) for name, one in module.named_children() if not isinstance(one, nn.Identity)]
        for (first, convolution), (second, norm) in pairwise(layers):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, first, fuse_conv_bn_eval(convolution, norm))
                setattr(module, second, nn.Identity())


class Guesser(Answerer):
    def __init__(self, model: Classifier, device: str, dtype: torch.dtype, compilation: Compilation) -> None:
        self._model, self._device, self._dtype = model, torch.device(device), dtype
        fold_norms(model.module.eval())
        # A norm that could not be folded keeps its fp32 weights.
        for layer in model.module.requires_grad_(False).modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.weight = constant(channels_last(layer.weight.to(dtype)))
                layer.to(dtype)
        self.weights = list(model.module.parameters())
        self._guess = torch.compile(
            self._forward, fullgraph=True, dynamic=False, disable=compilation == "none"
        )
        self._graphed: GraphedStep | None = None

    def _forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self._model.module(self._model.normalized(batch.tensors["images"]).to(self._dtype))
        return logits.topk(min(GUESSES, logits.shape[1])).indices

    def prepare(self, request: Tensors) -> Tensors:
        images = request["images"]
        return {"images": images.pin_memory() if self._device.type == "cuda" else images.clone()}

    def answer(self, request: Tensors) -> Tensor:
        if self.captures and self._graphed is None:
            self._graphed = GraphedStep(self._guess)
        batch = Batch({"images": request["images"].to(self._device, non_blocking=True)})
        return (self._graphed or self._guess)(batch).cpu()
