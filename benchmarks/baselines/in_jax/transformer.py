"""The network of models/transformer/network.cpp, with the same weights.

Sentences lie end to end, as in the engine. Only attention sees a padded batch.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from in_jax.layers import cross_entropies, dense, moments_of, normalize, product, widened
from in_jax.training import Arrays, Baseline, HostArrays
from modes import Mode
from transformer_inputs import places_of, sinusoid_table


class Side(NamedTuple):
    """Where one language's rows stand in a padded batch. Without `rows`, its sentences have one length."""

    sentences: int
    rows: Array | None
    places: Array | None
    mask: Array | None

    def padded(self, x: Array, parts: int, heads: int) -> list[Array]:
        """Each part of the rows as [sentences, length, heads, head width]."""
        x = x if self.rows is None else x[self.rows]
        return [
            part.reshape(self.sentences, -1, heads, part.shape[1] // heads) for part in jnp.split(x, parts, 1)
        ]

    def packed(self, x: Array) -> Array:
        x = x.reshape(-1, x.shape[2] * x.shape[3])
        return x if self.places is None else x[self.places]


def cudnn_attention(
    query: Array, key: Array, value: Array, mask: Array | None, causal: bool, dropout: float, seed: int
) -> Array:
    # The kernel behind jax.nn.dot_product_attention, which itself has no dropout.
    from jax._src.cudnn.fused_attention_stablehlo import MaskType, dot_product_attention

    context: Array = dot_product_attention(
        query,
        key,
        value,
        mask=None if mask is None else jnp.broadcast_to(mask, (len(mask), 1, query.shape[1], key.shape[1])),
        scale=query.shape[3] ** -0.5,
        mask_type=MaskType.CAUSAL if causal else MaskType.NO_MASK,
        seed=seed,
        dropout_rate=dropout,
    )
    return context


class Network:
    """One forward pass."""

    def __init__(self, model: Baseline, weights: Arrays, key: Array) -> None:
        self._weights, self._key, self._dtype, self._cudnn = weights, key, model.dtype, model.mode.cudnn
        self._heads, self._layers = int(model.settings["heads"]), int(model.settings["layers"])
        self._dropout = float(model.settings["dropout"])
        # Each use of dropout is one site, with draws of its own.
        self._sites = 0

    def _next_site(self) -> int:
        self._sites += 1
        return self._sites

    def _drop(self, x: Array) -> Array:
        if self._dropout == 0:
            return x
        kept = jax.random.bernoulli(
            jax.random.fold_in(self._key, self._next_site()), 1 - self._dropout, x.shape
        )
        return jnp.where(kept, x / (1 - self._dropout), 0)

    def _norm(self, x: Array, name: str) -> Array:
        return normalize(x, moments_of(x, (1,)), self._weights, name).astype(self._dtype)

    def _enter(self, x: Array, name: str) -> Array:
        return dense(self._norm(x, f"{name}.norm"), self._weights, f"{name}.inner")

    def _leave(self, x: Array, middle: Array, name: str) -> Array:
        return x + self._drop(dense(middle, self._weights, f"{name}.outer"))

    def _attend(
        self, query: Array, key: Array, value: Array, mask: Array | None, causal: bool = False
    ) -> Array:
        if self._cudnn:
            return cudnn_attention(query, key, value, mask, causal, self._dropout, self._next_site())
        scores = widened(jnp.einsum("bqhd,bkhd->bhqk", query, key)) * query.shape[3] ** -0.5
        visible = jnp.tri(query.shape[1], dtype=bool) if causal else mask
        shares = jax.nn.softmax(scores if visible is None else jnp.where(visible, scores, -1e30))
        return jnp.einsum("bhqk,bkhd->bqhd", self._drop(shares.astype(value.dtype)), value)

    def _self_attention(self, x: Array, side: Side, name: str, causal: bool) -> Array:
        query, key, value = side.padded(self._enter(x, name), 3, self._heads)
        # Padding comes last, so a causal mask hides it too.
        return self._leave(
            x, side.packed(self._attend(query, key, value, None if causal else side.mask, causal)), name
        )

    def _cross_attention(self, x: Array, memory: Array, source: Side, target: Side, name: str) -> Array:
        (query,) = target.padded(self._enter(x, name), 1, self._heads)
        key, value = source.padded(memory, 2, self._heads)
        return self._leave(x, target.packed(self._attend(query, key, value, source.mask)), name)

    def _feed_forward(self, x: Array, name: str) -> Array:
        return self._leave(x, self._drop(jax.nn.relu(self._enter(x, name))), name)

    def _embed(self, batch: Arrays, side: str) -> tuple[Array, Side]:
        table = self._weights["embedding.weight"]
        sinusoids = jnp.asarray(sinusoid_table(table.shape[1]), table.dtype)
        x = table[batch[side]] * table.shape[1] ** 0.5 + sinusoids[batch[f"{side}_positions"]]
        fields = (batch.get(f"{side}_{field}") for field in ("rows", "places", "mask"))
        return self._drop(x), Side(len(batch[f"{side}_lengths"]), *fields)

    def logits(self, batch: Arrays) -> Array:
        x, source = self._embed(batch, "source")
        for n in range(self._layers):
            x = self._self_attention(x, source, f"encoder.{n}.attention", causal=False)
            x = self._feed_forward(x, f"encoder.{n}.feed_forward")
        memories = dense(self._norm(x, "encoder.norm"), self._weights, "decoder.keys_and_values")

        x, target = self._embed(batch, "target")
        for n, memory in enumerate(jnp.split(memories, self._layers, 1)):
            x = self._self_attention(x, target, f"decoder.{n}.attention", causal=True)
            x = self._cross_attention(x, memory, source, target, f"decoder.{n}.cross_attention")
            x = self._feed_forward(x, f"decoder.{n}.feed_forward")
        return product(self._norm(x, "decoder.norm"), self._weights["embedding.weight"])


class Model(Baseline):
    def __init__(self, settings: dict[str, str], dtype: Any, mode: Mode) -> None:
        super().__init__(settings, dtype, mode)
        self.optimizer = optax.adam(1.0, b1=0.9, b2=0.98, eps=1e-9)

    def prepare(self, batch: HostArrays) -> HostArrays:
        prepared = {name: batch[name] for name in ("learning_rate", "labels", "label_weights")}
        for side in ("source", "target"):
            lengths = batch[f"{side}_lengths"]
            fields = {
                "lengths": lengths,
                "positions": batch[f"{side}_positions"],
                **places_of(lengths, len(batch[side])),
            }
            prepared |= {side: batch[side].clip(min=0)} | {
                f"{side}_{name}": one for name, one in fields.items()
            }
        return prepared

    def loss(self, weights: Arrays, statistics: Arrays, batch: Arrays, key: Array) -> tuple[Array, Arrays]:
        logits = Network(self, weights, key).logits(batch)
        losses = cross_entropies(logits, batch["labels"], float(self.settings["label_smoothing"]))
        real = batch["label_weights"] > 0
        return jnp.where(real, losses, 0).sum() / real.sum(), statistics
