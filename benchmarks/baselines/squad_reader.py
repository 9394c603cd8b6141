"""The network of models/reading/squad_reader.cpp, with the same weights, written for speed in PyTorch."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from modes import Compilation
from reading import Reader, masked
from training import Tensors


def attend(scores: Tensor, query: Tensor, batch: Tensors) -> Tensor:
    """[batch, rows, query] and [query, batch, width] -> [batch, rows, width]"""
    padding = batch["query_padding"][:, None] if "query_padding" in batch else None
    return masked(scores, padding).softmax(2).to(query.dtype) @ query.transpose(0, 1)


class Model(Reader):
    clip_norm = 10.0
    cell = torch.lstm

    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        super().__init__(weights, settings, dtype, compilation)
        self._layers = int(settings["layers"])
        self._inputs, self._loss = self.compiled(self._first_inputs), self.compiled(self._pointer_loss)
        self._drop = self.compiled(self.drop)

    def prepare(self, tensors: Tensors) -> Tensors:
        batch = super().prepare(tensors)
        steps, count = batch["document"].shape
        features = tensors["features"].unflatten(0, tensors["document_words"].shape)
        batch["features"] = features[:steps, :count].to(self.dtype).contiguous()
        batch["targets"] = batch["targets"].int().argmax(2).T.contiguous()
        return batch

    def _dense(self, layer: str, x: Tensor) -> Tensor:
        return linear(
            x, self.weights[f"{layer}.weight"].to(x.dtype), self.weights[f"{layer}.bias"].to(x.dtype)
        )

    def _first_inputs(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        document, query = self.embed(batch)
        keys = self._dense("align", query).relu().permute(1, 2, 0)
        aligned = attend(self._dense("align", document).relu().transpose(0, 1) @ keys, query, batch)
        return torch.cat([document, aligned.transpose(0, 1), batch["features"]], 2), query

    def _encode(self, side: str, x: Tensor, batch: Tensors) -> list[Tensor]:
        states = []
        for index in range(self._layers):
            x = self._drop(self.recur(f"{side}.{index}", x, batch.get(f"{side}_turned")))
            states.append(x)
        return states

    def _pointer_loss(
        self, document_layers: list[Tensor], query_layers: list[Tensor], batch: Tensors
    ) -> Tensor:
        document, query = torch.cat(document_layers, 2), torch.cat(query_layers, 2)
        pooling = linear(query, self.weights["pool.weight"].to(query.dtype)).permute(1, 2, 0)
        question = attend(pooling, query, batch)[:, 0]
        sought = torch.stack([self._dense("start", question), self._dense("end", question)], 2)
        padding = batch["document_padding"][:, :, None] if "document_padding" in batch else None
        # The mean over starts and ends is half of their sum's.
        return 2 * cross_entropy(masked(document.transpose(0, 1) @ sought, padding), batch["targets"])

    def loss(self, batch: Tensors) -> Tensor:
        document, query = self._inputs(batch)
        return self._loss(
            self._encode("document", document, batch), self._encode("query", query, batch), batch
        )
