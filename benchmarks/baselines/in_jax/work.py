"""JAX's training steps, to be timed."""

from collections import deque
from collections.abc import Callable
from typing import SupportsFloat

import jax

from host import HostClock, ProcessMemory
from in_jax.training import Trainer, configure
from job import Job
from modes import MODES
from timing import STEPS_IN_FLIGHT, TrainingWork


class ArrivalClock:
    """JAX has no events, so a step ends when the host sees that its loss is ready."""

    def __init__(self, latest_loss: Callable[[], SupportsFloat], in_flight: int) -> None:
        self._latest_loss, self._in_flight = latest_loss, in_flight
        self._awaited: deque[SupportsFloat] = deque()
        self._host = HostClock()
        self._started = False

    def mark(self) -> None:
        self._awaited.append(self._latest_loss())
        self._await_all_but(self._in_flight if self._started else 0)
        self._started = True

    def intervals(self) -> list[float]:
        self._await_all_but(0)
        return self._host.intervals()

    def _await_all_but(self, count: int) -> None:
        while len(self._awaited) > count:
            jax.block_until_ready(self._awaited.popleft())
            self._host.mark()


class Training(TrainingWork):
    version = jax.__version__

    def __init__(self, job: Job, mode: str) -> None:
        configure(job, MODES[mode])
        self.job = job
        self._process = ProcessMemory()
        self._trainer = Trainer(job, MODES[mode])
        self.kinds = self._trainer.kinds
        self.clock = ArrivalClock(lambda: self.loss, STEPS_IN_FLIGHT if job.on_gpu else 0)

    def step(self, batch: int) -> None:
        self.loss = self._trainer.step(batch)

    def first_step(self, batch: int) -> None:
        self.step(batch)
        self.wait()

    def memory(self) -> dict[str, int]:
        """From XLA's plans. Its allocator's peak would count autotuning, and cannot be reset."""
        plans = [step.memory_analysis() for step in self._trainer.compiled.values()]
        made = [one.temp_size_in_bytes + one.output_size_in_bytes - one.alias_size_in_bytes for one in plans]
        live = max(one.argument_size_in_bytes + more for one, more in zip(plans, made, strict=True))
        if not self.job.on_gpu:
            return {"live_bytes": live, **self._process.figures()}
        return {
            "live_bytes": live,
            "reserved_bytes": sum(one.nbytes for one in jax.live_arrays()) + max(made),
        }
