"""PyTorch's clocks and memory gauges for the two kinds of device."""

from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from host import HostClock, ProcessMemory
from timing import STEPS_IN_FLIGHT


class CpuMeter(HostClock):
    def __init__(self) -> None:
        super().__init__()
        self._process = ProcessMemory()

    def forget_warm_up(self) -> None:
        """The process's peak stands: a step needs more than compiling it does."""

    def memory(self, step: Callable[[], object], resident: Iterable[Tensor]) -> dict[str, int]:
        of_process = self._process.figures()
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            step()
        events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
        within_step = max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))
        return {"live_bytes": within_step + sum(tensor.nbytes for tensor in resident), **of_process}


class GpuMeter:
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
        if len(self._marks) > STEPS_IN_FLIGHT:
            self._marks[-1 - STEPS_IN_FLIGHT].synchronize()

    def intervals(self) -> list[float]:
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1000 for start, end in pairwise(self._marks)]

    def memory(self, step: Callable[[], object], resident: Iterable[Tensor]) -> dict[str, int]:
        return {
            "live_bytes": torch.cuda.max_memory_allocated(),
            "reserved_bytes": torch.cuda.max_memory_reserved(),
        }
