"""The transformer's decoder, a step at a time, with cached keys and values.

A sentence's hypotheses share one cache, which is never reordered: each has a mask of its ancestors' entries.
"""

import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention

from inference.answerer import constant
from inference.search import Decoder, of_parents
from training import Tensors
from transformer import (
    Form,
    Side,
    embed,
    encoder_layer,
    enter,
    feed_forward,
    fields_of,
    keys_and_values,
    layers_of,
    leave,
    norm,
)
from transformer_inputs import sinusoid_table


class Model(Decoder):
    def __init__(self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype) -> None:
        self._form = Form(int(settings["heads"]), 0, dtype)
        # The residual stream and its norms stay in fp32, as in training.
        self._table = constant(weights["embedding.weight"])
        self._weights: Tensors = {
            name: constant(one if ".norm." in name else one.to(dtype)) for name, one in weights.items()
        }
        self._sinusoids = torch.from_numpy(sinusoid_table(self._table.shape[1])).to(self._table)
        self._encoder, self._decoder = (
            layers_of(self._weights, stack, int(settings["layers"])) for stack in ("encoder", "decoder")
        )
        self.weights = list(self._weights.values())

    def start(self, source: Tensor, lengths: Tensor, beam: int, steps: int) -> Tensors:
        form, device, count = self._form, self._table.device, len(source)
        positions = torch.arange(source.shape[1]).expand_as(source)
        real = positions < lengths[:, None]
        x = embed(source[real].to(device), self._table, positions[real].to(device), self._sinusoids, form)
        side = Side(
            count, **{name: one.to(device) for name, one in fields_of(lengths, len(x), form.dtype).items()}
        )
        for layer in self._encoder:
            x = encoder_layer(x, side, layer, form)

        # One step to spare: a slice that is the whole cache would be compiled anew.
        entries = (steps + 1) * beam
        state = {"ancestors": torch.zeros(count, beam, entries, dtype=torch.bool, device=device)}
        if side.mask is not None:
            state["source_mask"] = side.mask
        for n, memory in enumerate(keys_and_values(x, self._weights, form)):
            for name, part in zip(("keys", "values"), side.padded(memory, 2, form.heads), strict=True):
                state[f"source_{name}{n}"] = part.contiguous()
                state[f"{name}{n}"] = part.new_zeros(count, form.heads, entries, part.shape[3])
        return state

    def length_axis(self, name: str) -> int | None:
        if name == "source_mask":
            return 3
        return 2 if name == "ancestors" or "keys" in name or "values" in name else None

    def logits(self, state: Tensors, horizon: int) -> Tensor:
        form, (count, beam), device = self._form, state["tokens"].shape, self._table.device
        side, position, filled = Side(count), state["position"][:1], horizon * beam
        entries = position * beam + torch.arange(beam, device=device)
        ancestors = of_parents(state["ancestors"], state["parents"])
        ancestors |= torch.arange(ancestors.shape[2], device=device) == entries[:, None]
        state["ancestors"].copy_(ancestors)
        mask = torch.where(ancestors[:, None, :, :filled], 0.0, -torch.inf).to(form.dtype)

        x = embed(
            state["tokens"].flatten(), self._table, position.expand(count * beam), self._sinusoids, form
        )
        for n, layer in enumerate(self._decoder):
            query, key, value = side.padded(enter(x, layer, "attention", form), 3, form.heads)
            keys = state[f"keys{n}"].index_copy_(2, entries, key)[:, :, :filled]
            values = state[f"values{n}"].index_copy_(2, entries, value)[:, :, :filled]
            context = scaled_dot_product_attention(query, keys, values, mask)
            x = leave(x, side.packed(context), layer, "attention", form)
            (query,) = side.padded(enter(x, layer, "cross_attention", form), 1, form.heads)
            context = scaled_dot_product_attention(
                query, state[f"source_keys{n}"], state[f"source_values{n}"], state.get("source_mask")
            )
            x = feed_forward(leave(x, side.packed(context), layer, "cross_attention", form), layer, form)
        x = norm(x, self._weights, "decoder.norm", form)
        return linear(x, self._weights["embedding.weight"]).view(count, beam, -1)
