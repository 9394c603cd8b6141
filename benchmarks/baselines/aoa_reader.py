"""The network of models/reading/aoa_reader.cpp, with the same weights, written for speed in PyTorch."""

import torch
from torch import Tensor

from modes import Compilation
from reading import Reader, masked
from training import Tensors


def attention_loss(document: Tensor, query: Tensor, batch: Tensors) -> Tensor:
    matches = query.transpose(0, 1) @ document.permute(1, 2, 0)  # [batch, query, document]
    document_padding = batch["document_padding"][:, None] if "document_padding" in batch else None
    query_padding = batch["query_padding"][:, :, None] if "query_padding" in batch else None
    over_document = masked(matches, document_padding).softmax(2)
    over_query = masked(matches, query_padding).softmax(1)
    if document_padding is None:
        importance = over_query.mean(2)
    else:
        importance = over_query.masked_fill(document_padding, 0).sum(2) / (~document_padding).sum(2)
    attention = (importance[:, None] @ over_document)[:, 0]
    return -(attention * batch["targets"][0]).sum(1).log().mean()


class Model(Reader):
    clip_norm = 5.0
    cell = torch.gru

    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        super().__init__(weights, settings, dtype, compilation)
        self._embed, self._attention_loss = self.compiled(self.embed), self.compiled(attention_loss)

    def loss(self, batch: Tensors) -> Tensor:
        document, query = self._embed(batch)
        return self._attention_loss(
            self.recur("document", document, batch.get("document_turned")),
            self.recur("query", query, batch.get("query_turned")),
            batch,
        )
