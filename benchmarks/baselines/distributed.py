"""DistributedDataParallel around a baseline's loss."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook

from job import Job
from modes import MODES

Tensors = dict[str, Tensor]


def join(job: Job, mode: str) -> None:
    if job.ranks > 1:
        address = f"tcp://{job.host}:{job.port + list(MODES).index(mode)}"
        dist.init_process_group(
            "nccl" if job.on_gpu else "gloo", address, rank=job.rank, world_size=job.ranks
        )


def all_agree(job: Job, own: bool) -> bool:
    """Clocks differ, and every rank must take the same number of steps."""
    if job.ranks == 1:
        return own
    flag = torch.tensor(int(own), device=job.device)
    dist.all_reduce(flag, dist.ReduceOp.MIN)
    return bool(flag)


class Loss(nn.Module):
    def __init__(self, weights: Tensors, loss: Callable[[Tensors], Tensor]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(weight for weight in weights.values() if weight.requires_grad)
        self._loss = loss

    def forward(self, batch: Tensors) -> Tensor:
        return self._loss(batch)


def replicated(job: Job, weights: Tensors, loss: Callable[[Tensors], Tensor]) -> Callable[[Tensors], Tensor]:
    """Running statistics stay each rank's own, which saves a broadcast a step and changes no gradient."""
    module = nn.parallel.DistributedDataParallel(
        Loss(weights, loss), bucket_cap_mb=max(job.bucket_bytes >> 20, 1), gradient_as_bucket_view=True
    )
    if job.narrow_wire:
        module.register_comm_hook(None, bf16_compress_hook)
    return module
