"""A job's model, batches and update on its device."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import torch
import torch._dynamo
from safetensors.torch import load_file
from torch import Tensor, nn

from distributed import replicated
from job import Job
from modes import Compilation, UsageError

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    tensors: Tensors

    @property
    def kind(self) -> Hashable:
        """Batches of one kind run the same kernels."""
        return tuple((name, tensor.shape) for name, tensor in self.tensors.items())


class Baseline(ABC):
    """Each model's file defines one, named Model."""

    optimizers: list[torch.optim.Optimizer]

    @abstractmethod
    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None: ...

    @abstractmethod
    def prepare(self, tensors: Tensors) -> Tensors:
        """A batch as `loss` and `step` want it. Runs on the host, before any timing."""

    @abstractmethod
    def loss(self, batch: Tensors) -> Tensor:
        """What the engine's workload records as its loss."""

    def step(self, batch: Tensors) -> Tensor:
        loss = self.loss(batch)
        loss.backward()
        self.update(batch)
        return loss.detach()

    def update(self, batch: Tensors) -> None:
        """Applies the weights' gradients at the batch's learning rate, if it has one, and drops them."""
        for optimizer in self.optimizers:
            if "learning_rate" in batch:
                rate = batch["learning_rate"]
                optimizer.param_groups[0]["lr"] = rate if rate.is_cuda else rate.item()
            optimizer.step()
            optimizer.zero_grad()


def channels_last(tensor: Tensor) -> Tensor:
    return tensor.to(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def configure(job: Job) -> None:
    torch.set_num_threads(job.threads)
    torch.set_float32_matmul_precision("high" if job.precision == "tf32" else "highest")
    torch.backends.cudnn.allow_tf32 = job.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    # Each kind of batch is compiled for its own shapes; past these limits it would run eagerly.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1024
    if job.on_gpu:
        torch.cuda.set_device(torch.device(job.device).index or 0)
        # The default stream cannot be captured, and autograd wants one stream throughout.
        torch.cuda.set_stream(torch.cuda.Stream())


def lacks_fast_products(job: Job) -> bool:
    """Without bf16 instructions, PyTorch's bf16 products fall to loops tens of times slower than fp32's."""
    return job.precision == "bf16" and not job.on_gpu and not torch.ops.mkldnn._is_mkldnn_bf16_supported()


def load_weights(job: Job, dtype: torch.dtype) -> Tensors:
    weights: Tensors = {}
    for name, values in load_file(job.folder / "weights.safetensors").items():
        weight = channels_last(values.to(job.device, dtype, copy=True))
        weights[name] = nn.Parameter(weight) if name in job.trained else weight
    return weights


class Trainer:
    def __init__(self, job: Job, compilation: Compilation = "none", exact: bool = False) -> None:
        """`exact` computes in float64, whatever the job's precision."""
        stored = torch.float64 if exact else torch.float32
        dtype = torch.bfloat16 if job.precision == "bf16" and not exact else stored
        self._job = job
        # Of the step's whole batch.
        self.share = 1 / job.ranks
        self.weights = load_weights(job, stored)
        model: type[Baseline] = importlib.import_module(job.model).Model
        self.model = model(self.weights, job.settings, dtype, compilation)
        self._replicated_loss = None
        if job.ranks > 1:
            if type(self.model).step is not Baseline.step:
                raise UsageError(f"{job.model}'s baseline has several optimizers, and runs on one rank only")
            self._replicated_loss = replicated(job, self.weights, self.model.loss)
        self.batches = [self.load_batch(index) for index in range(job.batches)]

    def load_batch(self, index: int) -> Batch:
        tensors = self.model.prepare(load_file(self._job.folder / f"batch{index}.safetensors"))
        return Batch({name: tensor.to(self._job.device) for name, tensor in tensors.items()})

    def backward(self, batch: Batch) -> Tensor:
        loss = self.model.loss(batch.tensors)
        loss.backward()
        return loss.detach()

    def step(self, batch: Batch) -> Tensor:
        if self._replicated_loss is None:
            return self.model.step(batch.tensors)
        loss = self._replicated_loss(batch.tensors)
        (loss * (self.share * self._job.ranks)).backward()
        self.model.update(batch.tensors)
        return loss.detach()

    def resident(self) -> list[Tensor]:
        """The tensors that outlive a step."""
        states = [state for optimizer in self.model.optimizers for state in optimizer.state.values()]
        return [*self.weights.values(), *(tensor for state in states for tensor in state.values())]


class GraphedStep:
    """Captures a step once for each kind of batch, and replays it. The step must have run that kind
    before. The graphs share their memory, so a loss is valid until the next call."""

    def __init__(self, step: Callable[[Batch], Tensor]) -> None:
        self._step = step
        self._pool = torch.cuda.graph_pool_handle()
        self._captured: dict[Hashable, tuple[torch.cuda.CUDAGraph, Batch, Tensor]] = {}

    def __call__(self, batch: Batch) -> Tensor:
        if batch.kind not in self._captured:
            inputs = Batch({name: tensor.clone() for name, tensor in batch.tensors.items()})
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=self._pool, stream=torch.cuda.current_stream()):
                loss = self._step(inputs)
            self._captured[batch.kind] = graph, inputs, loss
        graph, inputs, loss = self._captured[batch.kind]
        for name, tensor in batch.tensors.items():
            inputs.tensors[name].copy_(tensor)
        graph.replay()
        return loss
