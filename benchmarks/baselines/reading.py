"""What the baselines of the readers in models/reading share.

Texts of one length go through a two-way recurrent layer as they are. Otherwise each direction runs on its
own, the second on texts that are turned round within their lengths. Packing them would give the same result,
but oneDNN's LSTM takes no packed input, and a CUDA graph could not take other lengths.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import dropout, embedding

from modes import Compilation
from training import Baseline, Tensors

warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


def masked(scores: Tensor, padding: Tensor | None) -> Tensor:
    """In at least fp32, as autocast takes a softmax."""
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    return scores if padding is None else scores.masked_fill(padding, -torch.inf)


def reordered(x: Tensor, rows: Tensor) -> Tensor:
    return x.flatten(0, 1).index_select(0, rows).view_as(x)


class Reader(Baseline):
    clip_norm: float
    # The cuDNN, oneDNN or native call behind nn.GRU or nn.LSTM.
    cell: Callable[..., tuple[Tensor, ...]]

    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        self.weights, self.dtype = weights, dtype
        self.compiled = torch.compile(fullgraph=True, dynamic=False, disable=compilation == "none")
        self._rate = float(settings["dropout"])
        self._trained = [weight for weight in weights.values() if weight.requires_grad]
        bias = next(weight for name, weight in weights.items() if name.endswith(".bias_reverse"))
        self._second_bias = torch.zeros_like(bias, dtype=dtype)
        self.optimizers = [torch.optim.Adam(self._trained, fused=True, capturable=bias.is_cuda)]

    def prepare(self, tensors: Tensors) -> Tensors:
        """Trims the batch to its questions and its longest texts."""
        count = int(tensors["weights"].count_nonzero())
        batch = {"learning_rate": tensors["learning_rate"]}
        for side in ("document", "query"):
            lengths = tensors[f"{side}_lengths"][:count]
            steps = torch.arange(int(lengths.max()))[:, None]
            batch[side] = tensors[f"{side}_words"][: len(steps), :count].long()
            if lengths.min() < len(steps):
                padding = steps >= lengths
                turned = torch.where(padding, steps, lengths - 1 - steps)
                batch[f"{side}_padding"] = padding.T.contiguous()
                batch[f"{side}_turned"] = (turned * count + torch.arange(count)).flatten()
        batch["targets"] = tensors["targets"][:, :count, : len(batch["document"])].bool()
        return batch

    def drop(self, x: Tensor) -> Tensor:
        return dropout(x, self._rate)

    def embed(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Of the document and the query, in one lookup, so that the table gets one gradient."""
        words = torch.cat([batch["document"], batch["query"]])
        vectors = self.drop(embedding(words, self.weights["embedding.weight"]).to(self.dtype))
        document, query = vectors.split_with_sizes([len(batch["document"]), len(batch["query"])])
        return document, query

    def recur(self, layer: str, x: Tensor, turned: Tensor | None) -> Tensor:
        """[steps, batch, in] -> [steps, batch, 2 * width]. What stands on padding is of no use."""
        if turned is None:
            return self._run(layer, x, ["", "_reverse"])
        backwards = reordered(self._run(layer, reordered(x, turned), ["_reverse"]), turned)
        return torch.cat([self._run(layer, x, [""]), backwards], 2)

    def _run(self, layer: str, x: Tensor, directions: list[str]) -> Tensor:
        flat = []
        for direction in directions:
            parts = ("input_weight", "hidden_weight", "bias")
            flat += [self.weights[f"{layer}.{part}{direction}"].to(self.dtype) for part in parts]
            flat.append(self._second_bias)
        zeros = x.new_zeros(len(directions), x.shape[1], flat[1].shape[1])
        cell = type(self).cell
        state = (zeros, zeros) if cell is torch.lstm else zeros
        return cell(x, state, flat, True, 1, 0.0, True, len(directions) == 2, False)[0]

    def update(self, batch: Tensors) -> None:
        torch.nn.utils.clip_grad_norm_(self._trained, self.clip_norm, foreach=True)
        super().update(batch)
