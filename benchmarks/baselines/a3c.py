"""A3C's single worker on prepared screens: acting and sampling a step at a time, then one update."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear

from modes import Compilation, UsageError
from training import Baseline, Tensors

STACKED_FRAMES = 4
CLIP_NORM = 0.5


def features(weights: Tensors, frames: Tensor) -> Tensor:
    x = frames.to(weights["conv1.weight"].dtype).mul_(1 / 255)
    x = conv2d(x, weights["conv1.weight"], weights["conv1.bias"], stride=4).relu_()
    x = conv2d(x, weights["conv2.weight"], weights["conv2.bias"], stride=2).relu_()
    return linear(x.permute(0, 2, 3, 1).flatten(1), weights["hidden.weight"], weights["hidden.bias"]).relu_()


def stacked_frames(tensors: Tensors, step: int) -> Tensor:
    """Channels-last bytes, black before the start of an episode."""
    screens = torch.stack([tensors[f"screen{step + frame}"] for frame in range(STACKED_FRAMES)], dim=3)
    shown = torch.arange(STACKED_FRAMES).flip(0) <= tensors[f"ages{step}"].view(-1, 1, 1, 1)
    return (screens * shown).permute(0, 3, 1, 2)


class Model(Baseline):
    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        if settings["env"] != "none" or int(settings["workers"]) != 1:
            raise UsageError("the baseline has one worker and plays no game; pass --set env=none,workers=1")
        self._weights, self._dtype = weights, dtype
        self._steps = int(settings["rollout"])
        self._discount = float(settings["discount"])
        self._entropy_weight = float(settings["entropy_weight"])
        self._value_weight = float(settings["value_weight"])
        self._frames: list[Tensor] = []
        self._device = weights["heads.bias"].device
        on_gpu = self._device.type == "cuda"
        self.optimizers = [
            torch.optim.RMSprop(weights.values(), alpha=0.99, eps=1e-5, foreach=True, capturable=on_gpu)
        ]
        compiled = torch.compile(fullgraph=True, dynamic=False, disable=compilation == "none")
        self._loss = compiled(self._rollout_loss)

    def prepare(self, tensors: Tensors) -> Tensors:
        # Every batch has the same screens, so they wait on the device once, already stacked.
        if not self._frames:
            self._frames = [stacked_frames(tensors, step).to(self._device) for step in range(self._steps + 1)]
        continues = torch.stack([tensors[f"ages{step + 1}"] > 0 for step in range(self._steps)])
        return {"continues": continues} | {
            name: tensors[name].clone() for name in ("noise", "rewards", "learning_rate")
        }

    def loss(self, batch: Tensors) -> Tensor:
        return self._loss(batch["noise"], batch["rewards"], batch["continues"])

    def _rollout_loss(self, noise: Tensor, rewards: Tensor, continues: Tensor) -> Tensor:
        """Keeps the acting passes' graph, which is faster than a second forward pass over all steps."""
        weights = {name: weight.to(self._dtype) for name, weight in self._weights.items()}
        wide = self._weights["heads.bias"].dtype

        def heads(x: Tensor) -> Tensor:
            """The logits, and in the last column the value."""
            return linear(x, weights["heads.weight"], weights["heads.bias"]).to(wide)

        seen, actions = [], []
        for frames, step_noise in zip(self._frames[:-1], noise.chunk(self._steps), strict=True):
            seen.append(features(weights, frames))
            with torch.no_grad():
                actions.append((heads(seen[-1])[:, :-1] + step_noise).argmax(dim=1, keepdim=True))

        with torch.no_grad():
            returns = [heads(features(weights, self._frames[-1]))[:, -1]]
            clipped = rewards.clamp(-1, 1)
            for step in reversed(range(self._steps)):
                returns.insert(0, clipped[step] + self._discount * returns[0] * continues[step])

        both = heads(torch.cat(seen))
        logits, values = both.split([both.size(1) - 1, 1], dim=1)
        log_policy = logits.log_softmax(dim=1)
        advantages = torch.cat(returns[:-1]) - values.flatten()
        losses: Tensor = (
            self._value_weight * advantages.square()
            + self._entropy_weight * (log_policy.exp() * log_policy).sum(dim=1)
            - log_policy.gather(1, torch.cat(actions)).flatten() * advantages.detach()
        )
        return losses.mean()

    def update(self, batch: Tensors) -> None:
        torch.nn.utils.clip_grad_norm_(self._weights.values(), CLIP_NORM, foreach=True)
        super().update(batch)
