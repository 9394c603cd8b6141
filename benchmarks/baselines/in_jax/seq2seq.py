"""The network of models/seq2seq/network.cpp, with the same weights. Each recurrence is a scan."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.nn import sigmoid

from in_jax.layers import cross_entropies, dense, product, widened
from in_jax.training import Arrays, Baseline, HostArrays
from job import within
from modes import Mode, UsageError

CLIP_NORM = 1.0

# A layer's hidden state and its cell.
Lstm = tuple[Array, Array]
# What attention gave, and each layer's state.
Decoder = tuple[Array, list[Lstm]]


def lstm_cell(gates: Array, cell: Array) -> Lstm:
    enter, forget, candidate, leave = jnp.split(gates, 4, axis=1)
    cell = sigmoid(forget) * cell + sigmoid(enter) * jnp.tanh(candidate)
    return sigmoid(leave) * jnp.tanh(cell), cell


def project(x: Array, layer: Arrays) -> Array:
    return product(x, layer["input_weight"]) + layer["bias"]


def encode(x: Array, mask: Array, layer: Arrays, unroll: bool) -> tuple[Lstm, Array]:
    def step(state: Lstm, inputs: tuple[Array, Array]) -> tuple[Lstm, Array]:
        projected, real = inputs
        hidden, cell = lstm_cell(projected + product(state[0], layer["hidden_weight"]), state[1])
        # Padding comes first, where the state is still zero.
        hidden, cell = (jnp.where(real[:, None], one, 0) for one in (hidden, cell))
        return (hidden, cell), hidden

    zeros = jnp.zeros_like(x[0])
    return lax.scan(step, (zeros, zeros), (project(x, layer), mask), unroll=unroll)


# Computed again in the backward pass, or each step would store [positions, batch, width] features.
@partial(jax.checkpoint, prevent_cse=False)
def attend(query: Array, keys: Array, values: Array, vector: Array, mask: Array) -> Array:
    scores = widened(jnp.tanh(keys + query) * vector).sum(2)
    shares = jax.nn.softmax(jnp.where(mask, scores, -1e30), axis=0)
    return (shares[:, :, None] * values).sum(0).astype(query.dtype)


def decode(x: Array, states: list[Lstm], memory: Array, mask: Array, weights: Arrays, unroll: bool) -> Array:
    """Padding comes last in a target and has no weight in the loss, so it needs no mask."""
    layers = [within(weights, f"decoder.{n}.") for n in range(len(states))]
    # One product a layer: its input and hidden matrices lie side by side.
    gate_weights = [
        jnp.concatenate([layer["input_weight" if n else "feed.weight"], layer["hidden_weight"]], axis=1)
        for n, layer in enumerate(layers)
    ]
    query_and_hidden = jnp.concatenate(
        [weights["attention.query.weight"], weights["attention.from_hidden.weight"]]
    )
    keys, values = dense(memory, weights, "attention.key"), dense(memory, weights, "attention.from_context")

    def step(state: Decoder, projected: Array) -> tuple[Decoder, Array]:
        x, reached = state[0], []
        for n, (hidden, cell) in enumerate(state[1]):
            gates = product(jnp.concatenate([x, hidden], axis=1), gate_weights[n])
            x, cell = lstm_cell(gates + (layers[n]["bias"] if n else projected), cell)
            reached.append((x, cell))
        query, from_hidden = jnp.split(product(x, query_and_hidden), 2, axis=1)
        attended = from_hidden + attend(query, keys, values, weights["attention.vector"], mask)
        return (attended, reached), attended

    return lax.scan(step, (jnp.zeros_like(x[0]), states), project(x, layers[0]), unroll=unroll)[1]


class Model(Baseline):
    def __init__(self, settings: dict[str, str], dtype: Any, mode: Mode) -> None:
        super().__init__(settings, dtype, mode)
        if float(settings["learning_rate_decay"]) != 1:
            raise UsageError("the baseline has a constant learning rate; leave learning_rate_decay at 1")
        self.optimizer = optax.chain(
            optax.clip_by_global_norm(CLIP_NORM), optax.adam(float(settings["learning_rate"]))
        )

    def prepare(self, batch: HostArrays) -> HostArrays:
        return {**batch, "source_mask": batch["source_mask"] != 0}

    def loss(self, weights: Arrays, statistics: Arrays, batch: Arrays, key: Array) -> tuple[Array, Arrays]:
        source = weights["source_embedding.weight"][batch["source"]].astype(self.dtype)
        target = weights["target_embedding.weight"][batch["target_input"]].astype(self.dtype)
        # Once, outside the loops.
        weights = {name: one.astype(self.dtype) for name, one in weights.items()}
        mask, unroll = batch["source_mask"], self.mode.compilation == "unrolled"
        memory, states = source, []
        for n in range(int(self.settings["layers"])):
            state, memory = encode(memory, mask, within(weights, f"encoder.{n}."), unroll)
            states.append(state)
        attended = decode(target, states, memory, mask, weights, unroll)
        logits = dense(attended.reshape(-1, attended.shape[2]), weights, "output")
        losses = cross_entropies(logits, batch["target_labels"].ravel())
        return (losses * batch["target_weights"].ravel()).sum(), statistics
