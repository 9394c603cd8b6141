"""PyTorch's answers to requests, to be timed."""

import importlib
from typing import Any

import torch
import torch._inductor.config
from safetensors.torch import load_file

from classifier import Classifier
from host import HostClock
from inference.answerer import Answerer
from inference.images import Guesser
from inference.search import Search
from job import Job
from modes import MODES, Compilation
from pytorch_work import set_up
from timing import Work
from training import load_weights


def make_answerer(job: Job, compilation: Compilation) -> Answerer:
    weights = load_weights(job, torch.float32)
    dtype = torch.bfloat16 if job.precision == "bf16" else torch.float32
    model = importlib.import_module(job.model).Model
    if issubclass(model, Classifier):
        return Guesser(model(weights, job.settings, dtype, "none"), job.device, dtype, compilation)
    decoder = importlib.import_module(f"inference.{job.model}").Model(weights, job.settings, dtype)
    return Search(decoder, job, compilation)


class Inference(Work):
    version = torch.__version__

    def __init__(self, job: Job, mode: str) -> None:
        self.job, self._meter = set_up(job)
        self.clock, self._mode = HostClock(), MODES[mode]
        torch._inductor.config.freezing = True
        self._answerer = make_answerer(self.job, self._mode.compilation)
        requests = [load_file(job.folder / f"batch{index}.safetensors") for index in range(job.batches)]
        self._expected = [request.pop("answers") for request in requests]
        self._requests = [self._answerer.prepare(request) for request in requests]
        self._answers = [torch.empty(0)] * job.batches

    def warm_up(self, started: float) -> int:
        rounds = (False, True) if self._mode.graph else (False,)
        for captures in rounds:
            self._meter.forget_warm_up()
            self._answerer.captures = captures
            for batch in range(self.job.batches):
                self.step(batch)
        return len(rounds) * self.job.batches

    def step(self, batch: int) -> None:
        with torch.inference_mode():
            self._answers[batch] = self._answerer.answer(self._requests[batch])

    def wait(self) -> None:
        """A step ends with its answers on the host."""

    def findings(self) -> dict[str, Any]:
        # A last batch of images is filled up with rows that are no items.
        same = [
            (own[: len(theirs)] == theirs).all(1)
            for own, theirs in zip(self._answers, self._expected, strict=True)
        ]
        return {
            "status": "ok",
            "same_answers": int(torch.cat(same).sum()),
            "memory": self._meter.memory(lambda: self.step(0), self._answerer.weights),
        }
