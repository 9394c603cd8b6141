"""The network of models/transformer/network.cpp, with the same weights, written for speed in PyTorch.

Sentences lie end to end, as in the engine, so no product, norm or loss works on padding. Only attention
sees a padded batch, and when all sentences have one length that is a view.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import (
    cross_entropy,
    dropout,
    embedding,
    layer_norm,
    linear,
    scaled_dot_product_attention,
)

from job import within
from modes import Compilation
from training import Baseline, Tensors
from transformer_inputs import places_of, sinusoid_table


class Side(NamedTuple):
    """Where one language's rows stand in a padded batch. Without `rows`, its sentences have one length."""

    sentences: int
    rows: Tensor | None = None  # For each place, the row that stands there.
    places: Tensor | None = None  # For each row, its place.
    mask: Tensor | None = None  # Added to the scores of its keys.

    def padded(self, x: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
        """Each part of the rows as [sentences, heads, length, head width]."""
        x = x if self.rows is None else x.index_select(0, self.rows)
        by_part = x.unflatten(0, (self.sentences, -1)).unflatten(2, (parts, heads, -1))
        # Unbinding before transposing lets the backward pass stack straight into the product's layout.
        each = by_part.unbind(2) if parts > 1 else (by_part.squeeze(2),)
        return tuple(part.transpose(1, 2) for part in each)

    def packed(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 2).flatten(2).flatten(0, 1)
        return x if self.places is None else x.index_select(0, self.places)


class Form(NamedTuple):
    heads: int
    dropout: float
    dtype: torch.dtype


def dense(x: Tensor, weights: Tensors, name: str) -> Tensor:
    return linear(x, weights[f"{name}.weight"].to(x.dtype), weights[f"{name}.bias"].to(x.dtype))


def norm(x: Tensor, weights: Tensors, name: str, form: Form) -> Tensor:
    return layer_norm(x, x.shape[1:], weights[f"{name}.weight"], weights[f"{name}.bias"]).to(form.dtype)


def enter(x: Tensor, weights: Tensors, name: str, form: Form) -> Tensor:
    return dense(norm(x, weights, f"{name}.norm", form), weights, f"{name}.inner")


def leave(x: Tensor, middle: Tensor, weights: Tensors, name: str, form: Form) -> Tensor:
    return x + dropout(dense(middle, weights, f"{name}.outer"), form.dropout)


def self_attention(x: Tensor, side: Side, weights: Tensors, form: Form, causal: bool) -> Tensor:
    query, key, value = side.padded(enter(x, weights, "attention", form), 3, form.heads)
    # Padding comes last, so a causal mask hides it too.
    mask = None if causal else side.mask
    context = scaled_dot_product_attention(query, key, value, mask, form.dropout, is_causal=causal)
    return leave(x, side.packed(context), weights, "attention", form)


def feed_forward(x: Tensor, weights: Tensors, form: Form) -> Tensor:
    hidden = dropout(enter(x, weights, "feed_forward", form).relu_(), form.dropout)
    return leave(x, hidden, weights, "feed_forward", form)


def encoder_layer(x: Tensor, source: Side, weights: Tensors, form: Form) -> Tensor:
    return feed_forward(self_attention(x, source, weights, form, causal=False), weights, form)


def decoder_layer(
    x: Tensor, memory: Tensor, source: Side, target: Side, weights: Tensors, form: Form
) -> Tensor:
    x = self_attention(x, target, weights, form, causal=True)
    (query,) = target.padded(enter(x, weights, "cross_attention", form), 1, form.heads)
    key, value = source.padded(memory, 2, form.heads)
    context = scaled_dot_product_attention(query, key, value, source.mask, form.dropout)
    return feed_forward(leave(x, target.packed(context), weights, "cross_attention", form), weights, form)


def embed(tokens: Tensor, table: Tensor, positions: Tensor, sinusoids: Tensor, form: Form) -> Tensor:
    x = embedding(positions, sinusoids).add(embedding(tokens, table), alpha=table.shape[1] ** 0.5)
    return dropout(x, form.dropout)


def keys_and_values(x: Tensor, weights: Tensors, form: Form) -> tuple[Tensor, ...]:
    joined = dense(norm(x, weights, "encoder.norm", form), weights, "decoder.keys_and_values")
    return joined.chunk(joined.shape[1] // (2 * x.shape[1]), dim=1)


def output_loss(x: Tensor, labels: Tensor, weights: Tensors, form: Form, smoothing: float) -> Tensor:
    logits = linear(norm(x, weights, "decoder.norm", form), weights["embedding.weight"].to(form.dtype))
    return cross_entropy(logits.to(x.dtype), labels, ignore_index=-1, label_smoothing=smoothing)


def fields_of(lengths: Tensor, rows: int, dtype: torch.dtype) -> Tensors:
    """Those of a Side, but for the count of sentences."""
    fields = {name: torch.from_numpy(one) for name, one in places_of(lengths.numpy(), rows).items()}
    if fields:
        fields["mask"] = torch.where(fields["mask"], 0.0, -torch.inf).to(dtype)
    return fields


def layers_of(weights: Tensors, stack: str, count: int) -> list[Tensors]:
    return [within(weights, f"{stack}.{layer}.") for layer in range(count)]


class Model(Baseline):
    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        self._weights = weights
        self._form = Form(int(settings["heads"]), float(settings["dropout"]), dtype)
        self._smoothing = float(settings["label_smoothing"])
        self._table = table = weights["embedding.weight"]
        self._sinusoids = torch.from_numpy(sinusoid_table(table.shape[1])).to(table.device, table.dtype)
        self._encoder, self._decoder = (
            layers_of(weights, stack, int(settings["layers"])) for stack in ("encoder", "decoder")
        )
        self.optimizers = [
            torch.optim.Adam(
                weights.values(), betas=(0.9, 0.98), eps=1e-9, fused=True, capturable=table.is_cuda
            )
        ]
        # A layer at a time, which compiles once for all of a stack's layers.
        compiled = torch.compile(fullgraph=True, dynamic=False, disable=compilation == "none")
        self._embed, self._output_loss = compiled(embed), compiled(output_loss)
        self._encoder_layer, self._decoder_layer = compiled(encoder_layer), compiled(decoder_layer)
        self._keys_and_values = compiled(keys_and_values)

    def prepare(self, tensors: Tensors) -> Tensors:
        batch = {"learning_rate": tensors["learning_rate"].clone()}
        for side in ("source", "target"):
            lengths, tokens = tensors[f"{side}_lengths"], tensors[side]
            batch[side] = tokens.long().clamp(min=0)
            batch[f"{side}_positions"] = tensors[f"{side}_positions"].long()
            batch[f"{side}_lengths"] = lengths.clone()
            fields = fields_of(lengths, len(tokens), self._form.dtype)
            batch.update({f"{side}_{name}": field for name, field in fields.items()})
        batch["labels"] = torch.where(tensors["label_weights"] > 0, tensors["labels"].long(), -1)
        return batch

    def _enter(self, batch: Tensors, name: str) -> tuple[Tensor, Side]:
        x = self._embed(batch[name], self._table, batch[f"{name}_positions"], self._sinusoids, self._form)
        fields = (batch.get(f"{name}_{field}") for field in ("rows", "places", "mask"))
        return x, Side(len(batch[f"{name}_lengths"]), *fields)

    def loss(self, batch: Tensors) -> Tensor:
        form = self._form
        x, source = self._enter(batch, "source")
        for layer in self._encoder:
            x = self._encoder_layer(x, source, layer, form)
        memories = self._keys_and_values(x, self._weights, form)

        x, target = self._enter(batch, "target")
        for layer, memory in zip(self._decoder, memories, strict=True):
            x = self._decoder_layer(x, memory, source, target, layer, form)
        return self._output_loss(x, batch["labels"], self._weights, form, self._smoothing)
