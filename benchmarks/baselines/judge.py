"""Measures how far the engine's results, and a baseline's own, lie from the baseline's in float64."""

from typing import Any

import numpy as np
from safetensors.numpy import load_file

from job import Job, finite


def judge(job: Job) -> dict[str, Any]:
    if job.framework == "jax":
        from in_jax.results import results
    else:
        from pytorch_results import results
    truth, own = results(job, exact=True), results(job, exact=False)
    engine = load_file(job.folder / "results.safetensors")
    return {
        name: {
            "norm": finite(np.linalg.norm(values)),
            "error": finite(np.linalg.norm(engine[name] - values)),
            "baseline_error": finite(np.linalg.norm(own[name] - values)),
        }
        for name, values in truth.items()
    }
