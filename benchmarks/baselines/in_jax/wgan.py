"""The networks of models/wgan/network.cpp in their textbook form, with the same weights."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.nn import relu

from in_jax.layers import convolve, dense, moments_of, normalize, widened
from in_jax.training import Arrays, Baseline, HostArrays, State
from job import within
from modes import Mode

PENALTY_WEIGHT = 10
SMALLEST_SIDE = 4
BETA2 = 0.9
NETWORKS = ("critic.", "generator.")


def block_count(weights: Arrays) -> int:
    return sum(name.endswith(".shortcut.weight") for name in weights)


def doubled(x: Array) -> Array:
    return x.repeat(2, axis=1).repeat(2, axis=2)


def halved(x: Array) -> Array:
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).mean((2, 4))


def generate(weights: Arrays, noise: Array) -> Array:
    def norm(x: Array, name: str) -> Array:
        return relu(normalize(x, moments_of(x, (0, 1, 2)), weights, name))

    x = dense(noise, weights, "input").reshape(len(noise), SMALLEST_SIDE, SMALLEST_SIDE, -1)
    for n in range(block_count(weights)):
        y = convolve(doubled(norm(x, f"{n}.norm1")), weights, f"{n}.conv1")
        y = convolve(norm(y, f"{n}.norm2"), weights, f"{n}.conv2")
        x = y + convolve(doubled(x), weights, f"{n}.shortcut")
    return jnp.tanh(convolve(norm(x, "norm"), weights, "output"))


def score(weights: Arrays, images: Array) -> Array:
    def norm(x: Array, name: str) -> Array:
        return relu(normalize(x, moments_of(x, (1, 2, 3)), weights, name))

    x = convolve(images, weights, "input")
    for n in range(block_count(weights)):
        y = convolve(norm(x, f"{n}.norm1"), weights, f"{n}.conv1")
        y = convolve(norm(y, f"{n}.norm2"), weights, f"{n}.conv2")
        x = halved(y) + convolve(halved(x), weights, f"{n}.shortcut")
    return widened(dense(x.reshape(len(x), -1), weights, "output"))


class Model(Baseline):
    def __init__(self, settings: dict[str, str], dtype: Any, mode: Mode) -> None:
        super().__init__(settings, dtype, mode)
        rate = float(settings["learning_rate"])
        # TensorFlow's Adam, which the engine follows, adds its epsilon before the bias correction.
        self.optimizer = optax.chain(
            optax.scale_by_rms(BETA2, eps_in_sqrt=False),
            optax.scale_by_schedule(lambda done: -rate * jnp.sqrt(1 - BETA2 ** (done + 1).astype(float))),
        )

    def prepare(self, batch: HostArrays) -> HostArrays:
        """The inputs of the critic's updates are stacked, for a scan."""
        updates = range(int(self.settings["critic_updates"]))
        stacked = {
            name: np.stack([batch[f"{name}.{n}"] for n in updates]) for name in ("images", "noise", "mixing")
        }
        return {
            "critic.images": (stacked["images"] / 127.5 - 1).astype(self.dtype),
            "critic.noise": stacked["noise"].astype(self.dtype),
            "critic.mixing": stacked["mixing"],
            "noise": batch["noise"].astype(self.dtype),
        }

    def initial_moments(self, weights: Arrays) -> Any:
        return [self.optimizer.init(within(weights, prefix)) for prefix in NETWORKS]

    def _critic_loss(self, critic: Arrays, generator: Arrays, inputs: Arrays) -> Array:
        real, fake = inputs["images"], lax.stop_gradient(generate(generator, inputs["noise"]))
        of_real, of_fake = jnp.split(score(critic, jnp.concatenate([real, fake])), 2)
        mixed = real + inputs["mixing"].reshape(-1, 1, 1, 1) * (widened(fake) - real)
        slopes = jax.grad(lambda images: score(critic, images).sum())(mixed.astype(self.dtype))
        norms = optax.safe_norm(widened(slopes).reshape(len(slopes), -1), 0.0, axis=1)
        return (of_fake - of_real).mean() + PENALTY_WEIGHT * jnp.square(norms - 1).mean()

    def _generator_loss(self, generator: Arrays, critic: Arrays, batch: Arrays) -> Array:
        return -score(critic, generate(generator, batch["noise"])).mean()

    def loss(self, weights: Arrays, statistics: Arrays, batch: Arrays, key: Array) -> tuple[Array, Arrays]:
        critic, generator = (within(weights, prefix) for prefix in NETWORKS)
        first = {name: one[0] for name, one in within(batch, "critic.").items()}
        return self._critic_loss(critic, generator, first) + self._generator_loss(
            generator, critic, batch
        ), statistics

    def step(self, state: State, batch: Arrays) -> tuple[State, Array]:
        critic, generator = (within(state.weights, prefix) for prefix in NETWORKS)
        of_critic, of_generator = state.moments

        def update_critic(carried: tuple[Arrays, Any], inputs: Arrays) -> tuple[tuple[Arrays, Any], Array]:
            weights, moments = carried
            loss, gradients = jax.value_and_grad(self._critic_loss)(weights, generator, inputs)
            return self.update(weights, gradients, moments), loss

        (critic, of_critic), losses = lax.scan(
            update_critic,
            (critic, of_critic),
            within(batch, "critic."),
            unroll=self.mode.compilation == "unrolled",
        )
        gradients = jax.grad(self._generator_loss)(generator, critic, batch)
        updated, of_generator = self.update(generator, gradients, of_generator)
        weights = {
            prefix + name: one
            for prefix, network in zip(NETWORKS, (critic, updated), strict=True)
            for name, one in network.items()
        }
        return state._replace(weights=weights, moments=[of_critic, of_generator]), losses[-1]
