"""Warms one mode up, then takes its raw step times and its memory."""

import importlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from distributed import all_agree
from job import Job
from meters import CpuMeter, GpuMeter
from modes import Mode
from training import GraphedStep, Trainer, configure, finite, lacks_fast_products

LEAST_STEPS = 5
# Lets a GPU that sat idle while other modes ran reach its working clock.
GPU_SETTLING_SECONDS = 0.2


class Session:
    def __init__(self, job: Job, mode: Mode, started: float) -> None:
        if lacks_fast_products(job):
            job = replace(job, precision="fp32")
        configure(job)
        self._job, self._mode = job, mode
        importlib.import_module(job.model)  # Before the meter, so that its libraries count as idle memory.
        self._meter = GpuMeter() if job.on_gpu else CpuMeter()
        self._trainer = Trainer(job, mode.compilation)
        self._step = GraphedStep(self._trainer.step) if mode.graph else self._trainer.step

        self._first_loss = finite(self._trainer.step(self._trainer.batches[0]))
        self._first_step_seconds = time.perf_counter() - started
        kinds = {batch.kind: batch for batch in self._trainer.batches}.values()
        for batch in kinds:
            self._trainer.step(batch)
        self._meter.forget_warm_up()
        if job.on_gpu:
            for batch in kinds:
                self._step(batch)
        self._warmup = 2 + len(kinds) * (2 if job.on_gpu else 1)
        # Every mode has made the same updates by now, so this loss shows that they compute the same.
        self._warm_loss = finite(self._step(self._trainer.batches[0]))

    def measure(self, before_step: Callable[[], object]) -> dict[str, Any]:
        job, batches = self._job, self._trainer.batches
        settled = time.perf_counter() + (GPU_SETTLING_SECONDS if job.on_gpu else 0)
        done = 0
        while done < job.warmup or all_agree(job, time.perf_counter() < settled):
            before_step()
            self._step(batches[done % len(batches)]).item()
            done += 1
        warmup = self._warmup + done

        end = time.perf_counter() + (0 if self._mode.lean else job.seconds)
        done = 0
        self._meter.mark()
        while done < (job.steps or LEAST_STEPS) or (
            job.steps is None and all_agree(job, time.perf_counter() < end)
        ):
            before_step()
            loss = self._step(batches[done % len(batches)])
            self._meter.mark()
            done += 1

        last_loss = finite(loss)
        if last_loss is None:
            return {"status": "diverged", "error": "the loss is not finite"}
        wants_jemalloc = "LD_PRELOAD" in self._mode.environment(job.on_gpu)
        return {
            "status": "ok",
            "warmup": warmup,
            "seconds": self._meter.intervals(),
            "first_step_seconds": self._first_step_seconds,
            "loss": {"first": self._first_loss, "warm": self._warm_loss, "last": last_loss},
            # Without the exchange between ranks, whose threads can crash the profiler as it stops.
            "memory": self._meter.memory(
                lambda: self._trainer.model.step(batches[0].tensors), self._trainer.resident()
            ),
            "precision": job.precision,
            "pytorch": torch.__version__,
            "lacks_jemalloc": wants_jemalloc and b"libjemalloc" not in Path("/proc/self/maps").read_bytes(),
        }
