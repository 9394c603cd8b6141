"""Layers that several models use. They compute in their input's type, on channels-last images."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from in_jax.training import Arrays, filter_order

NORM_EPSILON = 1e-5


def widened(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def product(x: Array, matrix: Array) -> Array:
    return jnp.einsum("...i,oi->...o", x, matrix.astype(x.dtype))


def with_bias(x: Array, weights: Arrays, name: str) -> Array:
    return x + weights[f"{name}.bias"].astype(x.dtype) if f"{name}.bias" in weights else x


def dense(x: Array, weights: Arrays, name: str) -> Array:
    return with_bias(product(x, weights[f"{name}.weight"]), weights, name)


def convolve(x: Array, weights: Arrays, name: str, stride: int = 1) -> Array:
    kernel, order = weights[f"{name}.weight"].astype(x.dtype), filter_order()
    margin = kernel.shape[order.index("H")] // 2
    y = lax.conv_general_dilated(
        x, kernel, (stride, stride), [(margin, margin)] * 2, dimension_numbers=("NHWC", order, "NHWC")
    )
    return with_bias(y, weights, name)


def moments_of(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """The mean and the variance, in one pass."""
    x = widened(x)
    mean = x.mean(axes, keepdims=True)
    return mean, jnp.maximum(jnp.square(x).mean(axes, keepdims=True) - jnp.square(mean), 0)


def normalize(x: Array, moments: tuple[Array, Array], weights: Arrays, name: str) -> Array:
    mean, variance = moments
    scale = lax.rsqrt(variance + NORM_EPSILON) * weights[f"{name}.weight"]
    return ((x - mean) * scale + weights[f"{name}.bias"]).astype(x.dtype)


def cross_entropies(logits: Array, labels: Array, smoothing: float = 0) -> Array:
    wide = widened(logits)
    # A comparison fuses with its neighbours, whereas the gradient of a gather is a scatter.
    chosen = jnp.where(labels[..., None] == jnp.arange(wide.shape[-1]), wide, 0).sum(-1)
    expected = (1 - smoothing) * chosen + smoothing * wide.mean(-1) if smoothing else chosen
    return jax.nn.logsumexp(wide, -1) - expected
