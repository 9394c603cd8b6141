"""The ways in which each framework can run a step. The fastest one is the baseline."""

import os
from dataclasses import dataclass
from typing import Literal

from job import Job

Compilation = Literal["none", "step", "unrolled"]


@dataclass(frozen=True)
class Mode:
    compilation: Compilation = "none"
    # The whole step, optimizer included, replays as a CUDA graph.
    graph: bool = False
    # The allocator is set to hold the least memory, not to be fast.
    lean: bool = False
    # JAX's attention is cuDNN's fused one.
    cudnn: bool = False

    def environment(self, on_gpu: bool, framework: str = "pytorch") -> dict[str, str]:
        if on_gpu:
            return {"PYTORCH_ALLOC_CONF": "expandable_segments:True"} if self.lean else {}
        if self.lean:
            return {"MALLOC_MMAP_THRESHOLD_": "65536"}
        if framework == "jax":
            # jaxlib crashes on import under jemalloc, so glibc's malloc keeps its memory, in huge pages.
            tunables = ("hugetlb=1", "arena_max=1", "mmap_max=0", f"trim_threshold={2**40}")
            return {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{one}" for one in tunables)}
        # By name, which Python's own library path resolves: LD_PRELOAD cannot hold a path with a space.
        return {
            "LD_PRELOAD": "libjemalloc.so.2",
            "MALLOC_CONF": "thp:always,metadata_thp:auto,oversize_threshold:0,"
            "dirty_decay_ms:-1,muzzy_decay_ms:-1",
        }


PYTORCH_MODES = {
    "eager": Mode(),
    "compile_step": Mode("step"),
    "compile_unrolled": Mode("unrolled"),
    "eager_graph": Mode(graph=True),
    "compile_step_graph": Mode("step", graph=True),
    "compile_unrolled_graph": Mode("unrolled", graph=True),
    "eager_lean": Mode(lean=True),
    "compile_step_lean": Mode("step", lean=True),
}
JAX_MODES = {
    "jit": Mode("step"),
    "jit_unrolled": Mode("unrolled"),
    "jit_cudnn": Mode("step", cudnn=True),
    "jit_graph": Mode("step", graph=True),
    "jit_unrolled_graph": Mode("unrolled", graph=True),
    "jit_cudnn_graph": Mode("step", graph=True, cudnn=True),
    "jit_lean": Mode("step", lean=True),
}
MODES = PYTORCH_MODES | JAX_MODES


class UsageError(Exception):
    pass


# The models with a loop over steps, which can be compiled a step at a time or as a whole.
UNROLLED_MODELS = {"seq2seq"}
# JAX also loops over WGAN's updates of the critic.
SCANNED_MODELS = {"seq2seq", "wgan"}
# The models whose step waits for the device, and so cannot be captured whole.
WAITING_MODELS = {"faster_rcnn"}


def applies(mode: Mode, job: Job) -> bool:
    in_jax = job.framework == "jax"
    if mode.graph and (not job.can_capture or job.model in WAITING_MODELS):
        return False
    if job.task == "infer":
        return mode.compilation != "unrolled" and not mode.lean
    if mode.compilation == "unrolled":
        return job.model in (SCANNED_MODELS if in_jax else UNROLLED_MODELS)
    if mode.cudnn:
        return job.on_gpu and job.precision == "bf16" and job.model == "transformer"
    # JAX's memory on a GPU is that of its compiled step, which no allocator changes.
    return not (mode.lean and in_jax and job.on_gpu)


def chosen_modes(job: Job) -> list[str]:
    modes = JAX_MODES if job.framework == "jax" else PYTORCH_MODES
    valid = [name for name, mode in modes.items() if applies(mode, job)]
    asked = os.environ.get("TALLY_BASELINE_MODES")
    # One list serves both frameworks in a sweep.
    names = [
        name
        for name in dict.fromkeys(asked.split(",") if asked else [])
        if name in modes or name not in MODES
    ]
    for name in names:
        if name not in valid:
            raise UsageError(
                f"TALLY_BASELINE_MODES has '{name}'; this model and device have {', '.join(valid)}"
            )
    return names or valid


def time_limit() -> int:
    """Seconds that a mode may take to get ready, and then for any one step."""
    text = os.environ.get("TALLY_BASELINE_LIMIT") or "600"
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise UsageError(f"TALLY_BASELINE_LIMIT is '{text}', not a positive whole number of seconds")
    return int(text)
