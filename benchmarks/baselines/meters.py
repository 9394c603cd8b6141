"""Clocks and memory gauges for the two kinds of device."""

import re
import time
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise
from pathlib import Path

import torch
from torch import Tensor


def process_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


class CpuMeter:
    def __init__(self) -> None:
        self._idle_bytes = process_bytes("VmRSS")
        self._marks: list[float] = []

    def forget_warm_up(self) -> None:
        """The process's peak stands: a step needs more than compiling it does."""

    def mark(self) -> None:
        self._marks.append(time.perf_counter())

    def intervals(self) -> list[float]:
        return [end - start for start, end in pairwise(self._marks)]

    def memory(self, step: Callable[[], object], resident: Iterable[Tensor]) -> dict[str, int]:
        peak = process_bytes("VmHWM")
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            step()
        events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
        within_step = max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))
        return {
            "live_bytes": within_step + sum(tensor.nbytes for tensor in resident),
            "reserved_bytes": peak - self._idle_bytes,
            "process_peak_bytes": peak,
            "idle_bytes": self._idle_bytes,
        }


class GpuMeter:
    STEPS_IN_FLIGHT = 3

    def __init__(self) -> None:
        self._marks: list[torch.cuda.Event] = []

    def forget_warm_up(self) -> None:
        """What compiling and autotuning took does not count."""
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    def mark(self) -> None:
        self._marks.append(torch.cuda.Event(enable_timing=True))
        self._marks[-1].record()
        # The GPU always has work queued, yet the host cannot run far past the time budget.
        if len(self._marks) > self.STEPS_IN_FLIGHT:
            self._marks[-1 - self.STEPS_IN_FLIGHT].synchronize()

    def intervals(self) -> list[float]:
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1000 for start, end in pairwise(self._marks)]

    def memory(self, step: Callable[[], object], resident: Iterable[Tensor]) -> dict[str, int]:
        return {
            "live_bytes": torch.cuda.max_memory_allocated(),
            "reserved_bytes": torch.cuda.max_memory_reserved(),
        }
