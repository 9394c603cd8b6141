"""The beam search of models/translation/beam.cpp, for all of a request's sentences at once on the device."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

import torch
import torch._dynamo
from torch import Tensor

from inference.answerer import Answerer
from job import Job
from modes import Compilation
from training import Batch, GraphedStep, Tensors

START, END, NO_TOKEN = 1, 2, -1
# Finished sentences are dropped once no more than this share is still searching.
COMPACTING_SHARE = 0.75
# One CUDA graph serves this many steps.
STEPS_A_GRAPH = 16


class Decoder(ABC):
    """A model's side of the search. Each tensor of its state has the sentences as its first axis."""

    weights: list[Tensor]

    @abstractmethod
    def start(self, source: Tensor, lengths: Tensor, beam: int, steps: int) -> Tensors:
        """Encodes sentences that are on the host, each from the start of its row."""

    @abstractmethod
    def length_axis(self, name: str) -> int | None:
        """The axis of a tensor of the state whose size follows the sentences' lengths."""

    @abstractmethod
    def logits(self, state: Tensors, horizon: int) -> Tensor:
        """Feeds the state's "tokens" to its "parents", both [sentences, beam], and updates it in place.

        The state's "position" is below `horizon`.
        """


def of_parents(values: Tensor, parents: Tensor) -> Tensor:
    return values.gather(1, parents[:, :, None].expand(-1, -1, values.shape[2]))


class Search(Answerer):
    def __init__(self, decoder: Decoder, job: Job, compilation: Compilation) -> None:
        self._decoder, self._device = decoder, job.device
        self._beam, self._length_penalty = int(job.settings["beam"]), float(job.settings["length_penalty"])
        self.weights = decoder.weights
        torch.compiler.config.dynamic_sources = "L['horizon']"
        self._first_kind: Hashable = None
        self._compiles = compilation != "none"
        self._advance = torch.compile(self._step, fullgraph=True, disable=not self._compiles)
        # For each kind of request, the state that its graphs work on, and a graph for each horizon.
        self._captured: dict[Hashable, tuple[Tensors, dict[int, GraphedStep]]] = {}

    def _start(self, request: Tensors) -> Tensors:
        count, steps, beam = len(request["limits"]), int(request["limits"].max()), self._beam
        # An empty sentence is read as one unknown word.
        state = self._decoder.start(request["source"].long(), request["lengths"].clamp(min=1), beam, steps)
        state["limits"] = request["limits"].to(self._device)
        with torch.device(self._device):
            state["scores"] = torch.where(torch.arange(beam) == 0, 0.0, -torch.inf).repeat(count, 1)
            return state | {
                "position": torch.zeros(count, dtype=torch.long),
                "tokens": torch.full((count, beam), START),
                "parents": torch.zeros(count, beam, dtype=torch.long),
                "history": torch.full((count, beam, steps), NO_TOKEN),
                "best": torch.full((count, steps), NO_TOKEN),
                "best_score": torch.full((count,), -torch.inf),
            }

    def _let_sizes_vary(self, state: Tensors) -> Tensors:
        """The first shapes are compiled for themselves, and all others together."""
        kind = Batch(state).kind
        self._first_kind = self._first_kind or kind
        if self._compiles and kind != self._first_kind:
            for name, values in state.items():
                axis = {"history": 2, "best": 1}.get(name) or self._decoder.length_axis(name)
                torch._dynamo.maybe_mark_dynamic(values, [0] if axis is None else [0, axis])
        return state

    def _penalized(self, scores: Tensor, lengths: Tensor) -> Tensor:
        return scores / ((lengths[:, None] + 5) / 6).pow(self._length_penalty)

    def _step(self, state: Tensors, horizon: int) -> Tensor:
        """Gives the sentences that are still searching."""
        likely = self._decoder.logits(state, horizon).float().log_softmax(2)
        width = min(self._beam, likely.shape[2])
        likely, candidates = likely.topk(width)
        scores, chosen = (state["scores"][:, :, None] + likely).flatten(1).topk(self._beam)
        parents, tokens = chosen // width, candidates.flatten(1).gather(1, chosen)
        history = of_parents(state["history"], parents)
        history.index_copy_(2, state["position"][:1], tokens.masked_fill(tokens == END, NO_TOKEN)[:, :, None])

        lengths = state["position"] + 1
        ends = (tokens == END) | (lengths >= state["limits"])[:, None]
        finished, which = self._penalized(scores, lengths).masked_fill(~ends, -torch.inf).max(1)
        leader = of_parents(history, which[:, None]).squeeze(1)
        best = torch.where((finished > state["best_score"])[:, None], leader, state["best"])
        best_score = finished.maximum(state["best_score"])
        lives = ~ends & (self._penalized(scores, state["limits"]) > best_score[:, None])

        reached = {
            "scores": scores.masked_fill(~lives, -torch.inf),
            "position": lengths,
            "tokens": tokens,
            "parents": parents,
            "history": history,
            "best": best,
            "best_score": best_score,
        }
        for name, values in reached.items():
            state[name].copy_(values)
        return lives.any(1)

    def answer(self, request: Tensors) -> Tensor:
        state = self._start(request)
        return self._replay(state) if self.captures else self._search(self._let_sizes_vary(state))

    def _search(self, state: Tensors) -> Tensor:
        answers, places = state["best"].clone(), torch.arange(len(state["best"]), device=self._device)
        for step in range(answers.shape[1]):
            searching = self._advance(state, step + 1)
            count = int(searching.sum())
            if count <= COMPACTING_SHARE * len(places):
                answers[places] = state["best"]
                if count == 0:
                    break
                # One sentence alone would be compiled anew, so a finished one may stay with it.
                kept = searching.int().topk(max(count, 2) if self._compiles else count).indices
                if len(kept) < len(places):
                    state, places = (
                        self._let_sizes_vary({name: one[kept] for name, one in state.items()}),
                        places[kept],
                    )
        return answers.cpu()

    def _replay(self, start: Tensors) -> Tensor:
        """A graph has fixed shapes, so finished sentences stay."""
        steps = start["best"].shape[1]
        horizons = [min(first + STEPS_A_GRAPH, steps) for first in range(0, steps, STEPS_A_GRAPH)]
        kind = Batch(start).kind
        if kind not in self._captured:
            own = self._let_sizes_vary({name: one.clone() for name, one in start.items()})
            self._captured[kind] = own, {horizon: self._capture(own, horizon) for horizon in horizons}
        state, graphs = self._captured[kind]
        for name, values in start.items():
            state[name].copy_(values)
        for step in range(steps):
            if not graphs[horizons[step // STEPS_A_GRAPH]](Batch({})).cpu().any():
                break
        return state["best"].to("cpu", copy=True)

    def _capture(self, state: Tensors, horizon: int) -> GraphedStep:
        # Compiling cannot be captured.
        self._advance(state, horizon)
        state["position"].zero_()
        return GraphedStep(lambda _: self._advance(state, horizon))
