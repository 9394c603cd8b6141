"""What each model's inference provides."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from training import Tensors


class Answerer(ABC):
    # What it keeps on the device between requests.
    weights: list[Tensor]
    # Whether to use CUDA graphs. They can be captured only of what has run before.
    captures = False

    def prepare(self, request: Tensors) -> Tensors:
        """Before any timing. The samples stay on the host."""
        return request

    @abstractmethod
    def answer(self, request: Tensors) -> Tensor:
        """On the host, with a row for each item."""


def constant(values: Tensor) -> nn.Parameter:
    """Inductor's freezing packs and folds parameters, but not plain tensors."""
    return nn.Parameter(values.detach(), requires_grad=False)
