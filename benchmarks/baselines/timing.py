"""Takes the raw step times of one mode of any framework."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, Protocol, SupportsFloat

from job import Job, finite
from modes import Mode

# Lets a GPU that sat idle while other modes ran reach its working clock.
GPU_SETTLING_SECONDS = 0.2
# The GPU always has work queued, yet the host cannot run far past the time budget.
STEPS_IN_FLIGHT = 3


class Clock(Protocol):
    def mark(self) -> None:
        """Notes when the device finishes what it has been given."""

    def intervals(self) -> list[float]: ...


class Work(ABC):
    """What one mode does over and over, on the job's batches."""

    # With the precision that it really runs in.
    job: Job
    version: str
    clock: Clock

    @abstractmethod
    def warm_up(self, started: float) -> int:
        """Compiles all that will run, and gives the number of steps that it took."""

    @abstractmethod
    def step(self, batch: int) -> None:
        """Need not wait for the device."""

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def findings(self) -> dict[str, Any]:
        """After the timed steps: the status, the memory, and what else the task reports."""

    def all_agree(self, own: bool) -> bool:
        """Every rank must take the same number of steps."""
        return own


class TrainingWork(Work):
    # Of each batch. Batches of one kind run the same kernels.
    kinds: Sequence[Hashable]
    # Of the latest step.
    loss: SupportsFloat = math.nan

    def first_step(self, batch: int) -> None:
        """On a kind of batch."""
        self.step(batch)

    def forget_warm_up(self) -> None: ...

    @abstractmethod
    def memory(self) -> dict[str, int]: ...

    def warm_up(self, started: float) -> int:
        self.first_step(0)
        self._first_loss = finite(self.loss)
        self._first_step_seconds = time.perf_counter() - started
        one_of_each = {kind: batch for batch, kind in enumerate(self.kinds)}.values()
        for batch in one_of_each:
            self.first_step(batch)
        self.forget_warm_up()
        if self.job.on_gpu:
            for batch in one_of_each:
                self.step(batch)
        # Every mode has made the same updates by now, so this loss shows that they compute the same.
        self.step(0)
        self._warm_loss = finite(self.loss)
        return 2 + len(one_of_each) * (2 if self.job.on_gpu else 1)

    def wait(self) -> None:
        float(self.loss)

    def findings(self) -> dict[str, Any]:
        last_loss = finite(self.loss)
        if last_loss is None:
            return {"status": "diverged", "error": "the loss is not finite"}
        return {
            "status": "ok",
            "first_step_seconds": self._first_step_seconds,
            "loss": {"first": self._first_loss, "warm": self._warm_loss, "last": last_loss},
            "memory": self.memory(),
        }


def time_steps(work: Work, mode: Mode, warmup: int, before_step: Callable[[], object]) -> dict[str, Any]:
    """`warmup` steps have been taken already."""
    job = work.job
    settled = time.perf_counter() + (GPU_SETTLING_SECONDS if job.on_gpu else 0)
    done = 0
    while done < job.warmup or work.all_agree(time.perf_counter() < settled):
        before_step()
        work.step(done % job.batches)
        work.wait()
        done += 1
    warmup += done

    end = time.perf_counter() + (0 if mode.lean else job.seconds)
    done = 0
    work.clock.mark()
    while done < (job.steps or job.least_steps) or (
        job.steps is None and work.all_agree(time.perf_counter() < end)
    ):
        before_step()
        work.step(done % job.batches)
        work.clock.mark()
        done += 1

    wants_jemalloc = "LD_PRELOAD" in mode.environment(job.on_gpu, job.framework)
    return {
        "warmup": warmup,
        "seconds": work.clock.intervals(),
        "precision": job.precision,
        "version": work.version,
        "lacks_jemalloc": wants_jemalloc and b"libjemalloc" not in Path("/proc/self/maps").read_bytes(),
        **work.findings(),
    }
