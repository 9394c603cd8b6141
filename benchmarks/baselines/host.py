"""The host's clock, and this process's memory."""

import re
import time
from itertools import pairwise
from pathlib import Path


def process_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


class ProcessMemory:
    """What the process holds when this is made counts as idle."""

    def __init__(self) -> None:
        self._idle_bytes = process_bytes("VmRSS")

    def figures(self) -> dict[str, int]:
        peak = process_bytes("VmHWM")
        return {
            "reserved_bytes": peak - self._idle_bytes,
            "process_peak_bytes": peak,
            "idle_bytes": self._idle_bytes,
        }


class HostClock:
    def __init__(self) -> None:
        self._marks: list[float] = []

    def mark(self) -> None:
        self._marks.append(time.perf_counter())

    def intervals(self) -> list[float]:
        return [end - start for start, end in pairwise(self._marks)]
