"""Usage: worker.py FOLDER MODE. Times one mode.

Workers share a lock while they get ready, and each holds it alone from its first timed step to its exit.
"""

import fcntl
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from job import Job
from modes import MODES, UsageError, time_limit


def measure(job: Job, name: str) -> dict[str, Any]:
    started = time.perf_counter()
    lock = os.open(job.folder / "turn", os.O_CREAT | os.O_RDWR)
    fcntl.flock(lock, fcntl.LOCK_SH)
    signal.alarm(time_limit())

    # The import takes seconds of work, so it belongs under the lock.
    import torch

    from distributed import join
    from timing import Session

    try:
        join(job, name)
        session = Session(job, MODES[name], started)
        signal.alarm(0)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return session.measure(before_step=lambda: signal.alarm(time_limit()))
    except UsageError as error:
        return {"status": "usage_error", "error": str(error)}
    except Exception as error:
        traceback.print_exc()
        status = "out_of_memory" if isinstance(error, torch.OutOfMemoryError) else "error"
        return {"status": status, "error": f"{type(error).__name__}: {' '.join(str(error).split())[:600]}"}


def main(folder: Path, name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.pop("LD_PRELOAD", None)  # Not for the compilers that PyTorch starts.
    job = Job.read(folder)
    job.answer(name, measure(job, name))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
