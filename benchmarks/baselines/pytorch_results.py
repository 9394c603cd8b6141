"""PyTorch's losses and gradients, for the judge."""

from contextlib import nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from job import Job
from training import Tensors, Trainer, configure, lacks_fast_products


class WideProducts(TorchDispatchMode):
    """Computes bf16 products as bf16 hardware does, in fp32 and rounded once, through the fp32 kernels."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.bmm):
            return op(*(operand.float() for operand in args), **kwargs or {}).to(args[0].dtype)
        return op(*args, **kwargs or {})


def losses_and_gradients(job: Job, trainer: Trainer) -> Tensors:
    found = {"loss": torch.stack([trainer.backward(one) for one in trainer.batches[: job.gradient_batches]])}
    for name in job.trained:
        weight = trainer.weights[name]
        assert weight.grad is not None, f"the baseline does not use {name}"
        found[f"gradient of {name}"], weight.grad = weight.grad, None
    found["loss over the updates"] = torch.stack([trainer.step(batch) for batch in trainer.batches])
    return found


def results(job: Job, exact: bool) -> dict[str, Any]:
    """The same entries as the engine's results.safetensors."""
    configure(job)
    widens = not exact and lacks_fast_products(job)
    with WideProducts() if widens else nullcontext():  # type: ignore[no-untyped-call]
        found = losses_and_gradients(job, Trainer(job, exact=exact))
    return {name: values.cpu().double().numpy() for name, values in found.items()}
