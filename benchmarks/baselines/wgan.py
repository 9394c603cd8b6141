"""The networks of models/wgan/network.cpp in their textbook form, with the same weights."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, batch_norm, conv2d, group_norm, interpolate, linear

from job import within
from modes import Compilation
from training import Baseline, Tensors

PENALTY_WEIGHT = 10
SMALLEST_SIDE = 4
BETA2 = 0.9
EPSILON = 1e-8

Compiled = Callable[..., Tensor]


def block_count(weights: Tensors) -> int:
    return sum(name.endswith(".shortcut.weight") for name in weights)


def convolve(weights: Tensors, name: str, x: Tensor) -> Tensor:
    kernel = weights[f"{name}.weight"]
    return conv2d(x, kernel, weights.get(f"{name}.bias"), padding=kernel.shape[2] // 2)


def generate(weights: Tensors, noise: Tensor) -> Tensor:
    def norm(name: str, x: Tensor) -> Tensor:
        return batch_norm(x, None, None, weights[f"{name}.weight"], weights[f"{name}.bias"], True).relu_()

    x = linear(noise, weights["input.weight"], weights["input.bias"])
    x = x.view(len(x), SMALLEST_SIDE, SMALLEST_SIDE, -1).permute(0, 3, 1, 2)
    for n in range(block_count(weights)):
        y = convolve(weights, f"{n}.conv1", interpolate(norm(f"{n}.norm1", x), scale_factor=2))
        y = convolve(weights, f"{n}.conv2", norm(f"{n}.norm2", y))
        x = y.add_(convolve(weights, f"{n}.shortcut", interpolate(x, scale_factor=2)))
    return convolve(weights, "output", norm("norm", x)).tanh_()


def score(weights: Tensors, images: Tensor) -> Tensor:
    def norm(name: str, x: Tensor) -> Tensor:
        return group_norm(x, 1, weights[f"{name}.weight"], weights[f"{name}.bias"]).relu_()

    x = convolve(weights, "input", images)
    for n in range(block_count(weights)):
        y = convolve(weights, f"{n}.conv1", norm(f"{n}.norm1", x))
        y = convolve(weights, f"{n}.conv2", norm(f"{n}.norm2", y))
        x = avg_pool2d(y, 2).add_(convolve(weights, f"{n}.shortcut", avg_pool2d(x, 2)))
    scores = linear(x.permute(0, 2, 3, 1).flatten(1), weights["output.weight"], weights["output.bias"])
    return widened(scores)


def widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def critic_loss(critic: Tensors, real: Tensor, fake: Tensor) -> Tensor:
    of_real, of_fake = score(critic, torch.cat([real, fake])).chunk(2)
    return (of_fake - of_real).mean()


def weighted_penalty(critic: Tensors, real: Tensor, fake: Tensor, mixing: Tensor) -> Tensor:
    mixed = widened(real).lerp(widened(fake), mixing.view(-1, 1, 1, 1)).to(real.dtype)
    if torch.compiler.is_compiling():
        # Compiled code can be differentiated only once, so the inner gradient is traced into it.
        slopes = torch.func.grad(lambda images: score(critic, images).sum())(mixed)
    else:
        (slopes,) = torch.autograd.grad(score(critic, mixed.requires_grad_()).sum(), mixed, create_graph=True)
    norms: Tensor = torch.linalg.vector_norm(widened(slopes), dim=(1, 2, 3))
    return PENALTY_WEIGHT * (norms - 1).square().mean()


def generator_loss(generator: Tensors, critic: Tensors, noise: Tensor) -> Tensor:
    return -score(critic, generate(generator, noise)).mean()


class Model(Baseline):
    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        self._critic, self._generator, self._dtype = (
            within(weights, "critic."),
            within(weights, "generator."),
            dtype,
        )
        self._critic_updates = int(settings["critic_updates"])
        on_gpu = weights["critic.input.weight"].is_cuda
        rate = float(settings["learning_rate"])
        self.optimizers = [
            torch.optim.Adam(network.values(), lr=rate, betas=(0.0, BETA2), fused=True, capturable=on_gpu)
            for network in (self._critic, self._generator)
        ]
        self._updates_made: Counter[torch.optim.Optimizer] = Counter()
        compiled = torch.compile(fullgraph=True, dynamic=False, disable=compilation == "none")
        self._generate: Compiled = compiled(generate)
        self._critic_loss: Compiled = compiled(critic_loss)
        self._penalty: Compiled = compiled(weighted_penalty)
        self._generator_loss: Compiled = compiled(generator_loss)

    def prepare(self, tensors: Tensors) -> Tensors:
        def prepared(name: str, values: Tensor) -> Tensor:
            if name.startswith("images"):
                return (values.permute(0, 3, 1, 2).double() / 127.5 - 1).to(self._dtype)
            return values.to(self._dtype if name.startswith("noise") else self._critic["input.bias"].dtype)

        return {name: prepared(name, values) for name, values in tensors.items()}

    def _cast(self, weights: Tensors) -> Tensors:
        """By hand: autocast would run the critic's norms in fp32. Batch norm takes fp32 weights."""
        kept = "norm" if weights is self._generator else None
        return {name: one if kept and kept in name else one.to(self._dtype) for name, one in weights.items()}

    def _critic_images(self, generator: Tensors, batch: Tensors, update: int) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            return batch[f"images.{update}"], self._generate(generator, batch[f"noise.{update}"])

    def loss(self, batch: Tensors) -> Tensor:
        critic, generator = self._cast(self._critic), self._cast(self._generator)
        real, fake = self._critic_images(generator, batch, 0)
        penalty = self._penalty(critic, real, fake, batch["mixing.0"])
        return (
            penalty
            + self._critic_loss(critic, real, fake)
            + self._generator_loss(generator, critic, batch["noise"])
        )

    def _apply(self, adam: torch.optim.Optimizer) -> None:
        # TensorFlow's Adam, which the engine follows, adds its epsilon before the bias correction. A CUDA
        # graph keeps the value that it was captured with.
        self._updates_made[adam] += 1
        adam.param_groups[0]["eps"] = EPSILON / (1 - BETA2 ** self._updates_made[adam]) ** 0.5
        adam.step()
        adam.zero_grad()

    def step(self, batch: Tensors) -> Tensor:
        for_critic, for_generator = self.optimizers
        generator = self._cast(self._generator)
        for update in range(self._critic_updates):
            real, fake = self._critic_images(generator, batch, update)
            # One term after the other, so that their activations take turns in memory.
            critic = self._cast(self._critic)
            penalty = self._penalty(critic, real, fake, batch[f"mixing.{update}"])
            penalty.backward(inputs=list(self._critic.values()))
            loss = self._critic_loss(critic, real, fake)
            loss.backward()
            self._apply(for_critic)
        fixed = {name: one.detach() for name, one in self._cast(self._critic).items()}
        self._generator_loss(generator, fixed, batch["noise"]).backward()
        self._apply(for_generator)
        return (penalty + loss).detach()
