"""JAX's losses and gradients, for the judge."""

from typing import Any

import jax
import numpy as np

from in_jax.training import Trainer, configure, filter_order, reordered
from job import Job
from modes import MODES, chosen_modes


def results(job: Job, exact: bool) -> dict[str, Any]:
    """The same entries as the engine's results.safetensors."""
    mode = MODES["jit" if exact else chosen_modes(job)[0]]
    # Otherwise XLA skips roundings to bf16 where it can, and its error is not that of the precision.
    configure(job, mode, flags="--xla_allow_excess_precision=false")
    with jax.enable_x64(exact):
        trainer = Trainer(job, mode, exact)
        state = trainer.state
        with_gradients = jax.jit(jax.value_and_grad(trainer.model.loss, has_aux=True))
        each = [
            jax.device_get(with_gradients(state.weights, state.statistics, batch, state.key))
            for batch in trainer.batches[: job.gradient_batches]
        ]
        found = {"loss": np.array([loss for (loss, _), _ in each])}
        for name in job.trained:
            total = sum(gradients[name] for _, gradients in each)
            found[f"gradient of {name}"] = reordered(total, filter_order(), "OIHW")
        found["loss over the updates"] = np.array(
            [float(trainer.step(index)) for index in range(job.batches)]
        )
    return found
