"""The ways in which PyTorch can run a step. The fastest one is the baseline."""

import os
from dataclasses import dataclass
from typing import Literal

Compilation = Literal["none", "step", "unrolled"]


@dataclass(frozen=True)
class Mode:
    compilation: Compilation = "none"
    # The whole step, optimizer included, replays as a CUDA graph.
    graph: bool = False
    # The allocator is set to hold the least memory, not to be fast.
    lean: bool = False

    def environment(self, on_gpu: bool) -> dict[str, str]:
        if on_gpu:
            return {"PYTORCH_ALLOC_CONF": "expandable_segments:True"} if self.lean else {}
        if self.lean:
            return {"MALLOC_MMAP_THRESHOLD_": "65536"}
        # By name, which Python's own library path resolves: LD_PRELOAD cannot hold a path with a space.
        return {
            "LD_PRELOAD": "libjemalloc.so.2",
            "MALLOC_CONF": "thp:always,metadata_thp:auto,oversize_threshold:0,"
            "dirty_decay_ms:-1,muzzy_decay_ms:-1",
        }


MODES = {
    "eager": Mode(),
    "compile_step": Mode("step"),
    "compile_unrolled": Mode("unrolled"),
    "eager_graph": Mode(graph=True),
    "compile_step_graph": Mode("step", graph=True),
    "compile_unrolled_graph": Mode("unrolled", graph=True),
    "eager_lean": Mode(lean=True),
    "compile_step_lean": Mode("step", lean=True),
}


class UsageError(Exception):
    pass


# The models with a loop over steps, which can be compiled a step at a time or as a whole.
UNROLLED_MODELS = {"seq2seq"}
# The models whose step waits for the device, and so cannot be captured whole.
WAITING_MODELS = {"faster_rcnn"}


def chosen_modes(model: str, can_capture: bool) -> list[str]:
    capturable = can_capture and model not in WAITING_MODELS
    valid = [
        name
        for name, mode in MODES.items()
        if (capturable or not mode.graph) and (model in UNROLLED_MODELS or mode.compilation != "unrolled")
    ]
    asked = os.environ.get("TALLY_BASELINE_MODES")
    names = list(dict.fromkeys(asked.split(","))) if asked else valid
    for name in names:
        if name not in valid:
            raise UsageError(
                f"TALLY_BASELINE_MODES has '{name}'; this model and device have {', '.join(valid)}"
            )
    return names


def time_limit() -> int:
    """Seconds that a mode may take to get ready, and then for any one step."""
    text = os.environ.get("TALLY_BASELINE_LIMIT") or "600"
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise UsageError(f"TALLY_BASELINE_LIMIT is '{text}', not a positive whole number of seconds")
    return int(text)
