"""What the harness hands over: a folder with job.json, the weights and the batches."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class Job:
    folder: Path
    task: str  # "benchmark" or "judge"
    model: str
    settings: dict[str, str]
    trained: list[str]  # The weights that get gradients; the others are frozen, or statistics.
    device: str
    precision: str
    threads: int
    batches: int
    # For a benchmark: `steps` timed steps if given, else as many as fit `seconds`.
    warmup: int = 0
    steps: int | None = None
    seconds: float = 0
    # For the judge: how many of the batches the gradients are summed over.
    gradient_batches: int = 0

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(folder=folder, **json.loads((folder / "job.json").read_bytes()))

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def answer_file(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def answer(self, name: str, value: dict[str, Any]) -> None:
        self.answer_file(name).write_text(json.dumps(value, allow_nan=False))
