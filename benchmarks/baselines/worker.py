"""Usage: worker.py FOLDER MODE. Times one mode.

Workers share a lock while they get ready, and each holds it alone from its first timed step to its exit.
"""

import fcntl
import os
import re
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from job import Job
from modes import MODES, UsageError, time_limit
from timing import Work, time_steps

# As PyTorch and JAX say it.
OUT_OF_MEMORY = re.compile("^OutOfMemoryError|RESOURCE_EXHAUSTED")


def make_work(job: Job, mode: str) -> Work:
    if job.framework == "jax":
        from in_jax.work import Training as JaxTraining

        work: Work = JaxTraining(job, mode)
        return work
    if job.task == "infer":
        from inference.work import Inference

        return Inference(job, mode)
    from pytorch_work import Training

    return Training(job, mode)


def measure(job: Job, name: str) -> dict[str, Any]:
    started = time.perf_counter()
    lock = os.open(job.folder / "turn", os.O_CREAT | os.O_RDWR)
    fcntl.flock(lock, fcntl.LOCK_SH)
    signal.alarm(time_limit())
    try:
        # Importing a framework takes seconds of work, so it belongs under the lock.
        work = make_work(job, name)
        warmup = work.warm_up(started)
        signal.alarm(0)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return time_steps(work, MODES[name], warmup, before_step=lambda: signal.alarm(time_limit()))
    except UsageError as error:
        return {"status": "usage_error", "error": str(error)}
    except Exception as error:
        traceback.print_exc()
        text = f"{type(error).__name__}: {' '.join(str(error).split())[:600]}"
        return {"status": "out_of_memory" if OUT_OF_MEMORY.search(text) else "error", "error": text}


def main(folder: Path, name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.pop("LD_PRELOAD", None)  # Not for the compilers that PyTorch starts.
    job = Job.read(folder)
    job.answer(name, measure(job, name))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
