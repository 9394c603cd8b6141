"""Usage: serve.py FOLDER MODE. Takes the steps of a training run for its parent process.

Standard input is a socket, which carries both ways. Each request is a line, and gets a line:
"mode" its name; "step SHARE" the loss on batch0.safetensors, the seconds, and 1 if it had to compile;
"save" nothing, once weights.safetensors holds the weights.
"""

import os
import socket
import sys
import time
from collections.abc import Hashable
from pathlib import Path

from safetensors.torch import save_file

from distributed import join
from job import Job
from modes import MODES, UsageError
from training import GraphedStep, Trainer, configure, lacks_fast_products


def serve(job: Job, name: str) -> None:
    if lacks_fast_products(job):
        raise UsageError("PyTorch has no fast bf16 products on this processor; train it in fp32")
    configure(job)
    join(job, name)
    trainer = Trainer(job, MODES[name].compilation)
    step = GraphedStep(trainer.step) if MODES[name].graph else trainer.step
    seen: set[Hashable] = set()
    parent = socket.socket(fileno=os.dup(0))
    for request in parent.makefile():
        answer = name
        if request.startswith("step"):
            trainer.share = float(request.split()[1])
            batch = trainer.load_batch(0)
            is_new = batch.kind not in seen
            seen.add(batch.kind)
            start = time.perf_counter()
            loss = (trainer.step if is_new else step)(batch).item()
            answer = f"{loss} {time.perf_counter() - start} {int(is_new)}"
        elif request == "save\n":
            weights = {key: values.detach().cpu().contiguous() for key, values in trainer.weights.items()}
            save_file(weights, job.folder / "weights.safetensors")
        parent.sendall(f"{answer}\n".encode())


if __name__ == "__main__":
    os.environ.pop("LD_PRELOAD", None)  # Not for the compilers that PyTorch starts.
    given = Job.read(Path(sys.argv[1]))
    try:
        serve(given, sys.argv[2])
    except UsageError as error:
        given.answer("answer", {"usage_error": str(error)})
