"""The network of models/vision/resnet.cpp, with the same weights."""

from typing import Any

import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.nn import relu

from in_jax.layers import convolve, cross_entropies, dense, moments_of, normalize, widened
from in_jax.training import Arrays, Baseline
from modes import Mode
from pixels import IMAGENET_DEVIATION, IMAGENET_MEAN

STATISTICS_MOMENTUM = 0.1


def make_optimizer(settings: dict[str, str]) -> Any:
    kind, momentum = settings["optimizer"], float(settings["momentum"])
    if kind == "adam":
        rule = optax.adam(1.0, b1=momentum)
    elif kind == "rmsprop":
        rule = optax.rmsprop(1.0, decay=0.99, eps_in_sqrt=False)
    else:
        rule = optax.sgd(1.0, None if kind == "sgd" else momentum, nesterov=kind == "nesterov")
    return optax.chain(optax.add_decayed_weights(float(settings["weight_decay"])), rule)


class Network:
    """One forward pass, which leaves the new running statistics in `statistics`."""

    def __init__(self, weights: Arrays, statistics: Arrays) -> None:
        self._weights, self.statistics = weights, dict(statistics)

    def _layer(self, x: Array, convolution: str, norm: str, stride: int = 1) -> Array:
        x = convolve(x, self._weights, convolution, stride)
        mean, variance = moments_of(x, (0, 1, 2))
        count = x.size // mean.size
        for name, now in ("mean", mean), ("var", variance * (count / max(count - 1, 1))):
            running = self.statistics[f"{norm}.running_{name}"]
            self.statistics[f"{norm}.running_{name}"] += STATISTICS_MOMENTUM * (now.ravel() - running)
        return normalize(x, (mean, variance), self._weights, norm)

    def _block(self, x: Array, name: str, stride: int) -> Array:
        strides = (1, stride, 1) if f"{name}.conv3.weight" in self._weights else (stride, 1)
        y = x
        for number, own in enumerate(strides, 1):
            y = self._layer(relu(y) if number > 1 else y, f"{name}.conv{number}", f"{name}.bn{number}", own)
        if f"{name}.downsample.0.weight" in self._weights:
            x = self._layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return relu(x + y)

    def logits(self, x: Array, blocks: list[int]) -> Array:
        x = relu(self._layer(x, "conv1", "bn1", stride=2))
        x = lax.reduce_window(
            x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)]
        )
        for stage, count in enumerate(blocks, 1):
            for block in range(count):
                x = self._block(x, f"layer{stage}.{block}", stride=2 if stage > 1 and block == 0 else 1)
        return dense(widened(x).mean((1, 2)).astype(x.dtype), self._weights, "fc")


class Model(Baseline):
    def __init__(self, settings: dict[str, str], dtype: Any, mode: Mode) -> None:
        super().__init__(settings, dtype, mode)
        self.optimizer = make_optimizer(settings)

    def loss(self, weights: Arrays, statistics: Arrays, batch: Arrays, key: Array) -> tuple[Array, Arrays]:
        pixels = batch["images"].astype(weights["fc.weight"].dtype) / 255
        images = ((pixels - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_DEVIATION)).astype(self.dtype)
        network = Network(weights, statistics)
        logits = network.logits(images, [int(self.settings[f"blocks{stage}"]) for stage in range(1, 5)])
        losses = cross_entropies(logits, batch["labels"], float(self.settings["label_smoothing"]))
        return losses.mean(), network.statistics
