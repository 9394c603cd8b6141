"""Usage: tidy.py CACHE [FILE...]. Runs clang-tidy on the files (all) of a finished build.

A file that passed is skipped until it, a header that it includes, its flags or the checks change.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()


def files_read_by_object() -> dict[Path, list[str]]:
    """As the compiler reported them to Ninja."""
    blocks = (block.splitlines() for block in output_of("ninja", "-C", BUILD, "-t", "deps").split("\n\n"))
    return {BUILD / lines[0].split(": #deps")[0]: [line.strip() for line in lines[1:]] for lines in blocks}


@cache
def digest(name: str) -> bytes:
    return hashlib.sha256((BUILD / name).read_bytes()).digest()


def main(passed: Path, only: list[str]) -> int:
    # Clang parses the code against the headers of the GCC that builds it.
    internal_headers = Path(output_of("g++", "-print-file-name=include"))
    extra = [
        f"--gcc-install-dir={internal_headers.parent}",
        f"--sysroot={output_of('g++', '-print-sysroot')}",
        f"-isystem{(ROOT / '.deps/build/include').resolve()}",
        f"-idirafter{internal_headers}",
        "-w",  # Warnings are the compiler's job.
    ]
    command = ["clang-tidy", "--quiet", "-p", str(BUILD), *(f"--extra-arg={flag}" for flag in extra)]
    checks = output_of("clang-tidy", "--version") + (ROOT / ".clang-tidy").read_text()
    files_read = files_read_by_object()

    def check(entry: dict[str, str]) -> bool:
        key = hashlib.sha256((checks + entry["command"]).replace(str(ROOT), "").encode())
        for name in files_read[BUILD / entry["output"]]:
            key.update(digest(name))
        record = passed / key.hexdigest()
        if record.exists():
            return True
        run = subprocess.run([*command, entry["file"]], capture_output=True, text=True, check=False)
        if run.returncode == 0:
            record.touch()
        else:
            print(run.stdout or run.stderr, flush=True)
        return run.returncode == 0

    entries = {
        entry["file"]: entry
        for entry in json.loads((BUILD / "compile_commands.json").read_bytes())
        if entry["file"].endswith(".cpp") and not Path(entry["file"]).is_relative_to(BUILD)
    }
    if unknown := [name for name in only if name not in entries]:
        sys.exit(f"not .cpp files of the build: {', '.join(unknown)}")
    passed.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(check, [entries[name] for name in only or entries]))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
