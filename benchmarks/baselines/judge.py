"""Measures how far the engine's results, and PyTorch's own, lie from PyTorch's in float64."""

from contextlib import nullcontext
from typing import Any

import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from job import Job
from training import Tensors, Trainer, configure, finite, lacks_fast_products


class WideProducts(TorchDispatchMode):
    """Computes bf16 products as bf16 hardware does, in fp32 and rounded once, through the fp32 kernels."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.bmm):
            return op(*(operand.float() for operand in args), **kwargs or {}).to(args[0].dtype)
        return op(*args, **kwargs or {})


def results(job: Job, exact: bool) -> Tensors:
    """The same entries as the engine's results.safetensors."""
    trainer = Trainer(job, exact=exact)
    found = {"loss": torch.stack([trainer.backward(one) for one in trainer.batches[: job.gradient_batches]])}
    for name in job.trained:
        weight = trainer.weights[name]
        assert weight.grad is not None, f"the baseline does not use {name}"
        found[f"gradient of {name}"], weight.grad = weight.grad, None
    found["loss over the updates"] = torch.stack([trainer.step(batch) for batch in trainer.batches])
    return {name: values.cpu() for name, values in found.items()}


def judge(job: Job) -> dict[str, Any]:
    configure(job)
    truth = results(job, exact=True)
    with WideProducts() if lacks_fast_products(job) else nullcontext():  # type: ignore[no-untyped-call]
        pytorch = results(job, exact=False)
    engine = load_file(job.folder / "results.safetensors")
    return {
        name: {
            "norm": finite(values.norm()),
            "error": finite((engine[name].double() - values).norm()),
            "pytorch_error": finite((pytorch[name].double() - values).norm()),
        }
        for name, values in truth.items()
    }
