"""The network of models/seq2seq/network.cpp, with the same weights, written for speed in PyTorch."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding, linear, pad

from modes import Compilation, UsageError
from training import Baseline, Tensors

CLIP_NORM = 1.0
# Matrix units need rows that start on such a boundary, in elements.
ALIGNMENT = 8

# The weights are gathered once a step, as they are under autocast.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


class Fixed(NamedTuple):
    """What every decoder step reads."""

    gate_weights: list[Tensor]  # A layer's input and hidden matrices, side by side.
    upper_biases: list[Tensor]
    query_and_hidden: Tensor
    vector: Tensor
    keys: Tensor  # [batch, positions, width]
    values: Tensor
    score_offsets: Tensor | None  # Very negative on padding.


class State(NamedTuple):
    attended: Tensor
    hidden: list[Tensor]
    cell: list[Tensor]


Step = Callable[[Fixed, State, Tensor], State]


def lstm_cell(gates: Tensor, addend: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    if gates.is_cuda and not torch.compiler.is_compiling():
        # The kernel behind nn.LSTMCell, which itself cannot take an input that is already projected.
        hidden, cell, _ = torch.ops.aten._thnn_fused_lstm_cell(addend, gates, cell)
        return hidden, cell
    enter, forget, candidate, leave = (gates + addend).chunk(4, dim=1)
    cell = torch.addcmul(forget.sigmoid() * cell, enter.sigmoid(), candidate.tanh())
    return leave.sigmoid() * cell.tanh(), cell


def attend(fixed: Fixed, query: Tensor) -> Tensor:
    # The compiler fuses sums with what feeds them; eager mode is faster with matrix products.
    fusing = torch.compiler.is_compiling()
    features = (fixed.keys + query[:, None]).tanh_()
    scores = (features * fixed.vector).sum(2) if fusing else features @ fixed.vector
    weights = (scores if fixed.score_offsets is None else scores + fixed.score_offsets).softmax(1)
    return (
        (weights[:, :, None] * fixed.values).sum(1)
        if fusing
        else (weights[:, None] @ fixed.values).squeeze(1)
    )


def decode_step(fixed: Fixed, state: State, projected: Tensor) -> State:
    x, hidden, cells = state.attended, [], []
    for layer, addend in enumerate([projected, *fixed.upper_biases]):
        gates = linear(torch.cat([x, state.hidden[layer]], dim=1), fixed.gate_weights[layer])
        x, cell = lstm_cell(gates, addend, state.cell[layer])
        hidden.append(x)
        cells.append(cell)
    query, from_hidden = linear(x, fixed.query_and_hidden).chunk(2, dim=1)
    return State(from_hidden + attend(fixed, query), hidden, cells)


def decode(fixed: Fixed, state: State, projected: Tensor, step: Step = decode_step) -> Tensor:
    """Padding comes last in a target and has no weight in the loss, so it needs no mask."""
    attended = []
    for one in projected.unbind():
        state = step(fixed, state, one)
        attended.append(state.attended)
    return torch.cat(attended)


def output_loss(x: Tensor, projection: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    matrix, offsets = projection.to(x.dtype), None
    classes = len(matrix)
    if x.is_cuda and classes % ALIGNMENT:
        # Classes that can never win round the vocabulary up.
        extra = -classes % ALIGNMENT
        matrix = pad(matrix, (0, 0, 0, extra))
        offsets = pad(x.new_zeros(classes), (0, extra), value=-1e4)
    logits = linear(x, matrix, offsets).to(projection.dtype)
    return (cross_entropy(logits, labels, reduction="none") * weights).sum()


def run_lstm(x: Tensor, layers: list[list[Tensor]]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """The cuDNN or oneDNN call behind nn.LSTM, from zero states and with the second bias held at zero."""
    zeros = x.new_zeros(len(layers), x.shape[1], layers[0][1].shape[1])
    flat = [tensor for layer in layers for tensor in (*layer, torch.zeros_like(layer[2]))]
    trains = torch.is_grad_enabled()
    x, hidden, cell = torch.lstm(x, (zeros, zeros), flat, True, len(layers), 0.0, trains, False, False)
    return x, list(hidden.unbind()), list(cell.unbind())


def encode(
    x: Tensor, mask: Tensor | None, layers: list[list[Tensor]]
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    if mask is None:
        return run_lstm(x, layers)
    # A zero state stays zero while input and bias are zero. So with the bias fed through the mask, as one
    # more input, padding at the front changes nothing, and no sorting or packing is needed.
    flags = pad(mask[:, :, None], (0, ALIGNMENT - 1))
    x, hidden, cells = x * mask[:, :, None], [], []
    for input_weight, hidden_weight, bias in layers:
        widened = torch.cat([input_weight, pad(bias[:, None], (0, ALIGNMENT - 1))], dim=1)
        x, last, cell = run_lstm(
            torch.cat([x, flags], dim=2), [[widened, hidden_weight, torch.zeros_like(bias)]]
        )
        hidden += last
        cells += cell
    return x, hidden, cells


def padding_of(real: Tensor, dtype: torch.dtype) -> Tensors:
    """From flags of the source's real tokens, [positions, batch]. Nothing if there is no padding."""
    if real.all():
        return {}
    return {"mask": real.to(dtype), "score_offsets": torch.where(real, 0.0, -1e30).T.contiguous().to(dtype)}


def encoder_weights(weight: Callable[[str], Tensor], layers: range) -> list[list[Tensor]]:
    return [
        [weight(f"encoder.{n}.{part}") for part in ("input_weight", "hidden_weight", "bias")] for n in layers
    ]


def joined_weights(weight: Callable[[str], Tensor], layers: range) -> tuple[list[Tensor], Tensor]:
    """The `gate_weights` and `query_and_hidden` of a Fixed."""
    inputs = ["decoder.0.feed.weight", *(f"decoder.{n}.input_weight" for n in layers[1:])]
    return (
        [torch.cat([weight(inputs[n]), weight(f"decoder.{n}.hidden_weight")], dim=1) for n in layers],
        torch.cat([weight("attention.query.weight"), weight("attention.from_hidden.weight")]),
    )


class Model(Baseline):
    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        if float(settings["learning_rate_decay"]) != 1:
            raise UsageError("the baseline has a constant learning rate; leave learning_rate_decay at 1")
        self._weights, self._dtype = weights, dtype
        self._layers = sum(name.startswith("encoder.") and name.endswith(".bias") for name in weights)
        on_gpu = weights["output.weight"].is_cuda
        rate = float(settings["learning_rate"])
        self.optimizers = [torch.optim.Adam(weights.values(), lr=rate, fused=True, capturable=on_gpu)]
        compiled = torch.compile(fullgraph=True, dynamic=False, disable=compilation == "none")
        step = compiled(decode_step)
        self._output_loss = compiled(output_loss)
        self._decode: Callable[[Fixed, State, Tensor], Tensor] = (
            compiled(decode) if compilation == "unrolled" else partial(decode, step=step)
        )

    def prepare(self, tensors: Tensors) -> Tensors:
        batch = {
            "source": tensors["source"].long(),
            "target": tensors["target_input"].long(),
            "labels": tensors["target_labels"].long().flatten(),
            "weights": tensors["target_weights"].flatten().clone(),
        }
        return batch | padding_of(tensors["source_mask"] != 0, self._dtype)

    def loss(self, batch: Tensors) -> Tensor:
        # Autocast's casts, made by hand: it would repeat them in each compiled decoder step.
        def cast(name: str) -> Tensor:
            return self._weights[name].to(self._dtype)

        def embed(side: str) -> Tensor:
            return embedding(batch[side], self._weights[f"{side}_embedding.weight"]).to(self._dtype)

        layers = range(self._layers)
        memory, hidden, cell = encode(embed("source"), batch.get("mask"), encoder_weights(cast, layers))
        memory = memory.transpose(0, 1).contiguous()

        gate_weights, query_and_hidden = joined_weights(cast, layers)
        fixed = Fixed(
            gate_weights=gate_weights,
            upper_biases=[cast(f"decoder.{n}.bias").expand(len(memory), -1).contiguous() for n in layers[1:]],
            query_and_hidden=query_and_hidden,
            vector=cast("attention.vector"),
            keys=linear(memory, cast("attention.key.weight")),
            values=linear(memory, cast("attention.from_context.weight")),
            score_offsets=batch.get("score_offsets"),
        )
        projected = linear(embed("target"), cast("decoder.0.input_weight"), cast("decoder.0.bias"))
        # With a gradient, like its successors, so that one compiled step serves them all.
        start = State(torch.zeros_like(hidden[0], requires_grad=True), hidden, cell)
        attended = self._decode(fixed, start, projected)
        return self._output_loss(attended, self._weights["output.weight"], batch["labels"], batch["weights"])

    def update(self, batch: Tensors) -> None:
        torch.nn.utils.clip_grad_norm_(self._weights.values(), CLIP_NORM, foreach=True)
        super().update(batch)
