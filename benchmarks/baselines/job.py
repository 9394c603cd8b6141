"""What the harness hands over: a folder with job.json, the weights and the batches."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, SupportsFloat, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Job:
    folder: Path
    task: str  # "benchmark", "infer", "judge" or "train"
    framework: str  # "pytorch" or "jax"
    model: str
    settings: dict[str, str]
    trained: list[str]  # The weights that get gradients; the others are frozen, or statistics.
    device: str
    precision: str
    threads: int
    batches: int
    # For timing: `steps` timed steps if given, else as many as fit `seconds`, and at least `least_steps`.
    warmup: int = 0
    steps: int | None = None
    seconds: float = 0
    least_steps: int = 5
    # For training.
    mode: str = ""
    # For the judge: how many of the batches the gradients are summed over.
    gradient_batches: int = 0
    # For DistributedDataParallel. Each rank has a folder of its own, and they meet at the first one's host.
    rank: int = 0
    ranks: int = 1
    host: str = ""
    port: int = 0
    bucket_bytes: int = 0
    narrow_wire: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(folder=folder, **json.loads((folder / "job.json").read_bytes()))

    @property
    def title(self) -> str:
        return "JAX" if self.framework == "jax" else "PyTorch"

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def can_capture(self) -> bool:
        return self.on_gpu and self.ranks == 1

    def answer_file(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def answer(self, name: str, value: dict[str, Any]) -> None:
        self.answer_file(name).write_text(json.dumps(value, allow_nan=False))


def finite(value: SupportsFloat) -> float | None:
    """JSON has no NaN."""
    number = float(value)
    return number if math.isfinite(number) else None


def within(named: dict[str, Value], prefix: str) -> dict[str, Value]:
    """The entries whose names start with the prefix, without it."""
    return {name.removeprefix(prefix): one for name, one in named.items() if name.startswith(prefix)}
