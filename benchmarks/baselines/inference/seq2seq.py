"""seq2seq's decoder, a step at a time."""

import torch
from torch import Tensor
from torch.nn.functional import embedding, linear

from inference.answerer import constant
from inference.search import Decoder, of_parents
from seq2seq import Fixed, State, decode_step, encode, encoder_weights, joined_weights, padding_of
from training import Tensors


class Model(Decoder):
    def __init__(self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype) -> None:
        self._weights: Tensors = {name: constant(one.to(dtype)) for name, one in weights.items()}
        self._layers, self._dtype = range(int(settings["layers"])), dtype
        self._encoder = encoder_weights(self._weights.__getitem__, self._layers)
        gates, query_and_hidden = joined_weights(self._weights.__getitem__, self._layers)
        self._gates: list[Tensor] = [constant(one) for one in gates]
        self._query_and_hidden = constant(query_and_hidden)
        self.weights = [*self._weights.values(), *self._gates, self._query_and_hidden]

    def start(self, source: Tensor, lengths: Tensor, beam: int, steps: int) -> Tensors:
        weights, device = self._weights, self._query_and_hidden.device
        # The encoder wants the sentences reversed and time-major, which puts their padding first.
        real = (torch.arange(source.shape[1]) < lengths[:, None]).T.flip(0)
        padding = {name: one.to(device) for name, one in padding_of(real, self._dtype).items()}
        x = embedding(source.T.flip(0).to(device), weights["source_embedding.weight"])
        memory, hidden, cells = encode(x, padding.get("mask"), self._encoder)
        memory = memory.transpose(0, 1).contiguous()
        state = {
            "keys": linear(memory, weights["attention.key.weight"]),
            "values": linear(memory, weights["attention.from_context.weight"]),
            "attended": torch.zeros_like(hidden[0]),
        }
        if padding:
            state["score_offsets"] = padding["score_offsets"]
        for n in self._layers:
            state[f"hidden{n}"], state[f"cell{n}"] = hidden[n], cells[n]
        for n in self._layers[1:]:
            state[f"bias{n}"] = weights[f"decoder.{n}.bias"].expand(len(source), -1)
        return {name: one[:, None].repeat_interleave(beam, 1) for name, one in state.items()}

    def length_axis(self, name: str) -> int | None:
        return 2 if name in ("keys", "values", "score_offsets") else None

    def logits(self, state: Tensors, horizon: int) -> Tensor:
        weights, layers = self._weights, self._layers

        def rows(name: str) -> Tensor:
            return state[name].flatten(0, 1)

        def inherited(name: str) -> Tensor:
            return of_parents(state[name], state["parents"]).flatten(0, 1)

        fixed = Fixed(
            gate_weights=self._gates,
            upper_biases=[rows(f"bias{n}") for n in layers[1:]],
            query_and_hidden=self._query_and_hidden,
            vector=weights["attention.vector"],
            keys=rows("keys"),
            values=rows("values"),
            score_offsets=rows("score_offsets") if "score_offsets" in state else None,
        )
        before = State(
            inherited("attended"),
            [inherited(f"hidden{n}") for n in layers],
            [inherited(f"cell{n}") for n in layers],
        )
        x = embedding(rows("tokens"), weights["target_embedding.weight"])
        after = decode_step(
            fixed, before, linear(x, weights["decoder.0.input_weight"], weights["decoder.0.bias"])
        )
        rows("attended").copy_(after.attended)
        for n in layers:
            rows(f"hidden{n}").copy_(after.hidden[n])
            rows(f"cell{n}").copy_(after.cell[n])
        return linear(after.attended, weights["output.weight"]).view(*state["tokens"].shape, -1)
