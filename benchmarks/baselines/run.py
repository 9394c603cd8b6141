"""Usage: run.py FOLDER. Does the job in the folder, and leaves answer.json there."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from job import Job
from modes import MODES, UsageError, chosen_modes, time_limit

HERE = Path(__file__).resolve().parent
LOG_CHARACTERS = 4000
PACKAGES = {"pytorch": ("torch", "safetensors", "numpy"), "jax": ("jax", "optax", "safetensors")}


def environment_for(job: Job, name: str) -> dict[str, str]:
    environment = os.environ | MODES[name].environment(job.on_gpu, job.framework)
    # The system's compiler may be too old to vectorise the generated code well.
    compiler = HERE.parent.parent / ".deps/build/bin/g++"
    if compiler.exists():
        environment["CXX"] = str(compiler.resolve())
    return environment


def run_mode(job: Job, name: str) -> dict[str, Any]:
    """A process of its own keeps a mode's memory and its crashes from the others."""
    command = [sys.executable, str(HERE / "worker.py"), str(job.folder), name]
    # A file, since a pipe would stay open as long as any compiler that the worker left behind.
    log = job.folder / f"{name}.log"
    with log.open("wb") as output:
        status = subprocess.call(command, env=environment_for(job, name), stdout=output, stderr=output)

    result: dict[str, Any]
    if status == 0:
        result = json.loads(job.answer_file(name).read_bytes())
    elif status == -signal.SIGALRM:
        result = {"status": "error", "error": f"passed TALLY_BASELINE_LIMIT ({time_limit()} s)"}
    else:
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        result = {"status": "error", "error": f"the process ended: {cause}"}
    if result["status"] == "usage_error":
        raise UsageError(result["error"])
    if result["status"] != "ok":
        sys.stderr.write(log.read_text(errors="replace")[-LOG_CHARACTERS:])
    print(f"{job.title} {name}: {result.get('error', 'done')}", file=sys.stderr)
    return {"mode": name, **result}


def benchmark(job: Job) -> dict[str, Any]:
    names = chosen_modes(job)
    time_limit()
    print(
        f"Timing {job.title} in these modes (compiling can take minutes): {', '.join(names)}", file=sys.stderr
    )
    if not job.on_gpu or job.ranks > 1 or len(names) == 1:
        return {"modes": [run_mode(job, name) for name in names]}
    # Getting ready takes far longer than timing, so they get ready together; see worker.py.
    with ThreadPoolExecutor(len(names)) as pool:
        results = list(pool.map(lambda name: run_mode(job, name), names))
    crowded = "out_of_memory"
    return {"modes": [run_mode(job, one["mode"]) if one["status"] == crowded else one for one in results]}


def train(job: Job) -> None:
    command = [sys.executable, str(HERE / "serve.py"), str(job.folder), job.mode]
    os.execve(sys.executable, command, environment_for(job, job.mode))


def main(folder: Path) -> None:
    job = Job.read(folder)
    try:
        for package in PACKAGES[job.framework]:
            if find_spec(package) is None:
                raise UsageError(f"{sys.executable} lacks {package}; set TALLY_PYTHON to a Python with it")
        if job.task in ("benchmark", "infer"):
            job.answer("answer", benchmark(job))
        elif job.task == "train":
            train(job)
        else:
            from judge import judge  # Its packages are not known to be there until now.

            job.answer("answer", judge(job))
    except UsageError as error:
        job.answer("answer", {"usage_error": str(error)})


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    main(Path(sys.argv[1]))
