"""PyTorch's training steps, to be timed."""

import importlib
from dataclasses import replace

import torch

from distributed import all_agree, join
from job import Job
from meters import CpuMeter, GpuMeter
from modes import MODES
from timing import TrainingWork
from training import GraphedStep, Trainer, configure, lacks_fast_products


def set_up(job: Job) -> tuple[Job, CpuMeter | GpuMeter]:
    """Gives the job at the precision that is worth timing."""
    if lacks_fast_products(job):
        job = replace(job, precision="fp32")
    configure(job)
    importlib.import_module(job.model)  # Before the meter, so that its libraries count as idle memory.
    return job, GpuMeter() if job.on_gpu else CpuMeter()


class Training(TrainingWork):
    version = torch.__version__

    def __init__(self, job: Job, mode: str) -> None:
        join(job, mode)
        self.job, self._meter = set_up(job)
        self.clock = self._meter
        self._trainer = Trainer(self.job, MODES[mode].compilation)
        self._step = GraphedStep(self._trainer.step) if MODES[mode].graph else self._trainer.step
        self.kinds = [batch.kind for batch in self._trainer.batches]

    def first_step(self, batch: int) -> None:
        self.loss = self._trainer.step(self._trainer.batches[batch])

    def step(self, batch: int) -> None:
        self.loss = self._step(self._trainer.batches[batch])

    def forget_warm_up(self) -> None:
        self._meter.forget_warm_up()

    def all_agree(self, own: bool) -> bool:
        return all_agree(self.job, own)

    def memory(self) -> dict[str, int]:
        trainer = self._trainer
        # Without the exchange between ranks, whose threads can crash the profiler as it stops.
        return self._meter.memory(lambda: trainer.model.step(trainer.batches[0].tensors), trainer.resident())
