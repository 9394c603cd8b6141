"""The network of models/rnn_lm.cpp. All its layers and steps are one call, the one behind nn.LSTM."""

import warnings

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout, embedding, linear

from modes import Compilation
from training import Baseline, Tensors

CLIP_NORM = 1.0
PADDING = -1

warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


def embed(tokens: Tensor, table: Tensor, rate: float, dtype: torch.dtype) -> Tensor:
    return dropout(embedding(tokens, table).to(dtype), rate)


def mean_loss(
    x: Tensor, projection: Tensor, bias: Tensor, labels: Tensor, count: Tensor, rate: float
) -> Tensor:
    logits = linear(dropout(x, rate).flatten(0, 1), projection.to(x.dtype), bias.to(x.dtype))
    return cross_entropy(logits.to(projection.dtype), labels, ignore_index=PADDING, reduction="sum") / count


class Model(Baseline):
    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        self._weights, self._dtype = weights, dtype
        self._layers, self._dropout = int(settings["layers"]), float(settings["dropout"])
        self._second_bias = torch.zeros_like(weights["lstm.0.bias"], dtype=dtype)
        # Hidden states and cells. It is written in place, so that a CUDA graph carries it too.
        self._state: Tensor | None = None
        self.optimizers = [
            torch.optim.Adam(
                weights.values(),
                float(settings["learning_rate"]),
                fused=True,
                capturable=self._second_bias.is_cuda,
            )
        ]
        compiled = torch.compile(fullgraph=True, dynamic=False, disable=compilation == "none")
        self._embed, self._mean_loss = compiled(embed), compiled(mean_loss)

    def prepare(self, tensors: Tensors) -> Tensors:
        active = tensors["active"].flatten().bool()
        return {
            "tokens": tensors["tokens"].long(),
            "labels": tensors["labels"].flatten().long().where(active, PADDING),
            "count": active.sum().clamp(min=1),
            "carries": tensors["carries"].to(self._dtype),
        }

    def _recur(self, x: Tensor, carries: Tensor) -> Tensor:
        flat = []
        for layer in range(self._layers):
            parts = ("input_weight", "hidden_weight", "bias")
            flat += [self._weights[f"lstm.{layer}.{part}"].to(self._dtype) for part in parts]
            flat.append(self._second_bias)
        if self._state is None:
            self._state = x.new_zeros(2, self._layers, *x.shape[1:])
        start = (self._state * carries).unbind()
        x, hidden, cell = torch.lstm(x, start, flat, True, self._layers, self._dropout, True, False, False)
        torch.stack((hidden.detach(), cell.detach()), out=self._state)
        return x

    def loss(self, batch: Tensors) -> Tensor:
        x = self._embed(batch["tokens"], self._weights["embedding.weight"], self._dropout, self._dtype)
        x = self._recur(x, batch["carries"])
        output = self._weights["output.weight"], self._weights["output.bias"]
        return self._mean_loss(x, *output, batch["labels"], batch["count"], self._dropout)

    def update(self, batch: Tensors) -> None:
        torch.nn.utils.clip_grad_norm_(self._weights.values(), CLIP_NORM, foreach=True)
        super().update(batch)
