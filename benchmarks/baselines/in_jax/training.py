"""A job's model, state and batches on its device."""

import importlib
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from safetensors.numpy import load_file

from job import Job
from modes import Mode, UsageError

Arrays = dict[str, Array]
# NumPy's arrays, by name.
HostArrays = dict[str, Any]

# Loops too, and however few launches lie between two that cannot be captured.
GRAPH_FLAGS = (
    "--xla_gpu_enable_command_buffer=+WHILE,+CONDITIONAL,+CUDNN,+CONVOLUTION --xla_gpu_graph_min_graph_size=1"
)


class State(NamedTuple):
    weights: Arrays
    # What the forward pass updates.
    statistics: Arrays
    moments: Any
    key: Array


class Baseline(ABC):
    """Each model's file defines one, named Model."""

    # Its updates are scaled by the batch's learning rate, if there is one.
    optimizer: Any

    def __init__(self, settings: dict[str, str], dtype: Any, mode: Mode) -> None:
        self.settings, self.dtype, self.mode = settings, dtype, mode

    def prepare(self, batch: HostArrays) -> HostArrays:
        """A batch as `loss` and `step` want it. Runs on the host, before any timing."""
        return batch

    @abstractmethod
    def loss(self, weights: Arrays, statistics: Arrays, batch: Arrays, key: Array) -> tuple[Array, Arrays]:
        """What the engine's workload records as its loss, and the new statistics."""

    def initial_moments(self, weights: Arrays) -> Any:
        return self.optimizer.init(weights)

    def step(self, state: State, batch: Arrays) -> tuple[State, Array]:
        key, now = jax.random.split(state.key)
        with_gradients = jax.value_and_grad(self.loss, has_aux=True)
        (loss, statistics), gradients = with_gradients(state.weights, state.statistics, batch, now)
        weights, moments = self.update(state.weights, gradients, state.moments, batch.get("learning_rate", 1))
        return State(weights, statistics, moments, key), loss

    def update(self, weights: Arrays, gradients: Arrays, moments: Any, rate: Any = 1) -> tuple[Arrays, Any]:
        updates, moments = self.optimizer.update(gradients, moments, weights)
        return optax.apply_updates(weights, optax.tree.scale(rate, updates)), moments


def configure(job: Job, mode: Mode, flags: str = "") -> None:
    """Must come before anything touches a device."""
    # The user's own flags come last, and win.
    all_flags = [flags, GRAPH_FLAGS if mode.graph else "", os.environ.get("XLA_FLAGS", "")]
    os.environ["XLA_FLAGS"] = " ".join(filter(None, all_flags))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")
    jax.config.update("jax_platforms", "cuda" if job.on_gpu else "cpu")
    if job.on_gpu:
        jax.config.update("jax_cuda_visible_devices", job.device.partition(":")[2] or "0")
    else:
        os.environ["PJRT_NPROC"] = str(job.threads)
    if job.precision == "fp32":
        jax.config.update("jax_default_matmul_precision", "highest")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(cache / "tally/jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        jax.devices()
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"JAX cannot use {job.device}; a GPU needs jax[cuda13]. {error}") from error


def filter_order() -> str:
    """The one that the device's convolutions read without a copy."""
    return "HWIO" if jax.default_backend() == "cpu" else "OHWI"


def reordered(values: Any, given: str, wanted: str) -> Any:
    return values.transpose([given.index(axis) for axis in wanted]) if values.ndim == len(given) else values


class Trainer:
    def __init__(self, job: Job, mode: Mode, exact: bool = False) -> None:
        """`exact` computes in float64, whatever the job's precision; JAX must have that enabled."""
        stored = jnp.float64 if exact else jnp.float32
        dtype = jnp.bfloat16 if job.precision == "bf16" and not exact else stored
        self.model: Baseline = importlib.import_module(f"in_jax.{job.model}").Model(job.settings, dtype, mode)
        statistics = {
            name: jax.device_put(reordered(values, "OIHW", filter_order()).astype(stored, order="C"))
            for name, values in load_file(job.folder / "weights.safetensors").items()
        }
        weights = {name: statistics.pop(name) for name in job.trained}
        moments = jax.jit(self.model.initial_moments)(weights)
        # XLA's own generator draws dropout's masks faster than JAX's default one.
        self.state = State(weights, statistics, moments, jax.random.key(0, impl="rbg"))
        self.batches: list[Arrays] = [
            jax.device_put(self.model.prepare(load_file(job.folder / f"batch{index}.safetensors")))
            for index in range(job.batches)
        ]
        self.kinds = [tuple((name, one.shape) for name, one in batch.items()) for batch in self.batches]
        # A step for each kind of batch.
        self.compiled: dict[Any, Any] = {}

    def step(self, index: int) -> Array:
        kind, batch = self.kinds[index], self.batches[index]
        if kind not in self.compiled:
            self.compiled[kind] = (
                jax.jit(self.model.step, donate_argnums=0).lower(self.state, batch).compile()
            )
        loss: Array
        self.state, loss = self.compiled[kind](self.state, batch)
        return loss
