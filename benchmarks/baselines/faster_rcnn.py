"""The network of models/faster_rcnn/, with the same weights and samples, written for speed in PyTorch.

Lists of boxes have fixed lengths, with boxes of no area as padding. So everything but suppression has static
shapes: it compiles whole, and never waits for the device.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, nms, roi_align

from modes import Compilation
from training import Baseline, Tensors, channels_last

CELL_PIXELS = 16
BACKGROUND, IGNORED = -1, -2
MOST_GROWTH = math.log(1000 / 16)


class Samples(NamedTuple):
    rows: Tensor
    real: Tensor
    labels: Tensor
    boxes: Tensor
    offsets: Tensor


def has_area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] > boxes[..., :2]).all(-1)


def centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def take(boxes: Tensor, rows: Tensor) -> Tensor:
    return boxes.gather(1, rows[..., None].expand(-1, -1, 4))


def anchor_grid(height: int, width: int, side: int) -> Tensor:
    """[cells, 9, 4]"""
    roots = torch.tensor([0.5, 1, 2]).sqrt().repeat_interleave(3)
    sides = side * torch.tensor([1, 2, 4]).repeat(3)
    halves = (torch.stack([sides / roots, sides * roots], dim=1) / 2 + 0.5).floor()
    centres = (
        torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1)[:, None] + 0.5
    ) * CELL_PIXELS
    return torch.cat([centres - halves, centres + halves], dim=2)


def match(candidates: Tensor, truths: Tensor, foreground: float, background: float, promote: bool) -> Tensor:
    overlaps = box_iou(truths, candidates).nan_to_num()
    largest, nearest = overlaps.max(1)
    chosen = largest >= foreground
    if promote:
        chosen |= ((overlaps == overlaps.amax(2, keepdim=True)) & (overlaps > 0)).any(1)
    rest = torch.where((largest < background) & has_area(candidates), BACKGROUND, IGNORED)
    return torch.where(chosen, nearest, rest)


def sample(
    candidates: Tensor,
    matches: Tensor,
    keys: Tensor,
    batch: Tensors,
    counts: tuple[int, int],
    dtype: torch.dtype,
) -> Samples:
    """`counts` are the most foreground samples, and all."""
    foreground = (keys * (matches >= 0)).topk(min(counts[0], keys.shape[1]))
    background = (keys * (matches == BACKGROUND)).topk(min(counts[1], keys.shape[1]))
    real = torch.cat([foreground.values, background.values], dim=1) > 0
    order = real.int().argsort(dim=1, descending=True, stable=True)[:, : counts[1]]
    rows = torch.cat([foreground.indices, background.indices], dim=1).gather(1, order)
    real, matches = real.gather(1, order), matches.gather(1, rows)
    truths = matches.clamp(min=0)
    labels = batch["classes"].gather(1, truths) * (real & (matches >= 0))
    boxes = take(candidates, rows).to(dtype)
    centres, sides = centres_and_sides(boxes)
    true_centres, true_sides = centres_and_sides(take(batch["boxes"], truths).to(dtype))
    offsets = torch.cat([(true_centres - centres) / sides, (true_sides / sides).log()], dim=2)
    return Samples(rows, real, labels, boxes, torch.where(labels[..., None] > 0, offsets, 0))


def mean_loss(
    samples: Samples, class_losses: Tensor, offsets: Tensor, targets: Tensor, bend: float
) -> Tensor:
    box_losses = functional.smooth_l1_loss(offsets, targets, beta=bend, reduction="none").sum(2)
    return (class_losses * samples.real + box_losses * (samples.labels > 0)).sum() / samples.real.sum().clamp(
        min=1
    )


def decode(references: Tensor, offsets: Tensor, sizes: Tensor) -> Tensor:
    centres, sides = centres_and_sides(references)
    centres = centres + offsets[..., :2] * sides
    halves = offsets[..., 2:].clamp(max=MOST_GROWTH).exp() * sides / 2
    return (
        torch.cat([centres - halves, centres + halves], dim=2)
        .clamp(min=0)
        .minimum(sizes.repeat(1, 2)[:, None])
    )


def suppress(boxes: Tensor, scores: Tensor, capacity: int) -> Tensor:
    kept = boxes.new_zeros(len(boxes), capacity, 4)
    for image, own in enumerate(boxes):
        survivors = own[nms(own, scores[image], 0.7)]
        survivors = survivors[has_area(survivors)][:capacity]
        kept[image, : len(survivors)] = survivors
    return kept


class Model(Baseline):
    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        self._weights, self._dtype = weights, dtype
        example = weights["conv1.weight"]
        self._wide = example.dtype
        self._anchor_side, self._regions, self._bins, self._best, self._kept = (
            int(settings[name])
            for name in ("anchor_side", "regions", "region_bins", "candidates", "proposals")
        )
        self._clip_norm = float(settings["clip_norm"])
        self._mean = 255 * example.new_tensor([0.485, 0.456, 0.406])
        self._deviation = 255 * example.new_tensor([0.229, 0.224, 0.225])
        self._offset_units = example.new_tensor([0.1, 0.1, 0.2, 0.2])
        # A frozen norm is a scale, which goes into the filter before it, and a bias.
        self._scales: Tensors = {}
        self._shifts: Tensors = {}
        for norm in (name.removesuffix(".running_var") for name in weights if name.endswith(".running_var")):
            layer = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
            scale = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + 1e-5).rsqrt()
            self._scales[layer] = scale[:, None, None, None]
            self._shifts[layer] = (weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale).to(
                dtype
            )
        firsts = [name for name in self._scales if name.endswith(".conv1")]
        self._blocks = {
            stage: sum(name.startswith(f"layer{stage}") for name in firsts) for stage in (1, 2, 3, 4)
        }

        self._trained = [weight for weight in weights.values() if weight.requires_grad]
        decay = float(settings["weight_decay"])
        self.optimizers = [torch.optim.SGD(self._trained, momentum=0.9, weight_decay=decay, fused=True)]
        # Suppression waits for the device, so the step cannot be one CUDA graph; each half of it can.
        if example.is_cuda:
            for tensor in (*weights.values(), *self._scales.values(), *self._shifts.values()):
                torch._dynamo.mark_static_address(tensor)
        mode = "reduce-overhead" if example.is_cuda else None
        compiled = torch.compile(fullgraph=True, dynamic=False, mode=mode, disable=compilation == "none")
        self._first_stage, self._second_stage = compiled(self._scan), compiled(self._classify)

    def prepare(self, tensors: Tensors) -> Tensors:
        height, width = (math.ceil(side / CELL_PIXELS) for side in tensors["images"].shape[1:3])
        grid = anchor_grid(height, width, self._anchor_side)
        starts = centres_and_sides(grid)[0] - CELL_PIXELS / 2
        on_image = (starts < tensors["sizes"][:, None, None]).all(3, keepdim=True)
        return tensors | {"classes": tensors["classes"].long(), "anchors": (grid * on_image).flatten(1, 2)}

    def _convolve(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        weight = (self._weights[f"{name}.weight"] * self._scales[name]).to(self._dtype)
        return functional.conv2d(x, weight, self._shifts[name], stride, weight.shape[2] // 2)

    def _stage(self, stage: int, x: Tensor) -> Tensor:
        for block in range(self._blocks[stage]):
            name = f"layer{stage}.{block}"
            stride = 2 if block == 0 and stage > 1 else 1
            projects = f"{name}.downsample.0" in self._scales
            shortcut = self._convolve(f"{name}.downsample.0", x, stride) if projects else x
            *inner, last = (1, stride, 1) if f"{name}.conv3" in self._scales else (stride, 1)
            for number, own_stride in enumerate(inner, 1):
                x = self._convolve(f"{name}.conv{number}", x, own_stride).relu_()
            x = self._convolve(f"{name}.conv{len(inner) + 1}", x, last).add_(shortcut).relu_()
        return x

    def _parameters(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"].to(self._dtype), self._weights[f"{name}.bias"].to(self._dtype)

    def _dense(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *self._parameters(name)).to(self._wide)

    def _scan(self, batch: Tensors) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The features, the proposal network's loss, and the best boxes with their scores."""
        x = ((batch["images"] - self._mean) / self._deviation).to(self._dtype).permute(0, 3, 1, 2)
        x = functional.max_pool2d(self._convolve("conv1", x, 2).relu_(), 3, 2, 1)
        for stage in (1, 2, 3):
            x = self._stage(stage, x)
        hidden = functional.conv2d(x, *self._parameters("rpn.hidden"), padding=1).relu_().permute(0, 2, 3, 1)
        anchors = batch["anchors"]
        objectness = self._dense("rpn.objectness", hidden).flatten(1)
        offsets = self._dense("rpn.offsets", hidden).reshape(anchors.shape)

        matches = match(anchors, batch["boxes"], 0.7, 0.3, promote=True)
        samples = sample(anchors, matches, batch["anchor_keys"], batch, (128, 256), self._wide)
        class_losses = functional.binary_cross_entropy_with_logits(
            objectness.gather(1, samples.rows), (samples.labels > 0).to(self._wide), reduction="none"
        )
        loss = mean_loss(samples, class_losses, take(offsets, samples.rows), samples.offsets, 1 / 9)

        scores = objectness.detach().float().masked_fill(~has_area(anchors), -1e30)
        scores, best = scores.topk(min(self._best, scores.shape[1]))
        return (
            x,
            loss,
            decode(take(anchors, best), take(offsets.detach().float(), best), batch["sizes"]),
            scores,
        )

    def _classify(self, features: Tensor, proposals: Tensor, batch: Tensors) -> Tensor:
        candidates = torch.cat([proposals, batch["boxes"]], dim=1)
        matches = match(candidates, batch["boxes"], 0.5, 0.5, promote=False)
        counts = self._regions // 4, self._regions
        samples = sample(candidates, matches, batch["region_keys"], batch, counts, self._wide)
        boxes = list(samples.boxes.unbind())
        x = roi_align(features.to(self._wide), boxes, self._bins, 1 / CELL_PIXELS, 2, aligned=True)
        x = self._stage(4, channels_last(x.to(self._dtype))).mean((2, 3))

        labels = samples.labels.flatten()
        class_losses = functional.cross_entropy(self._dense("head.classes", x), labels, reduction="none")
        offsets = take(self._dense("head.offsets", x).unflatten(1, (-1, 4)), labels[:, None])
        targets = samples.offsets / self._offset_units
        return mean_loss(samples, class_losses.view_as(samples.real), offsets.view_as(targets), targets, 1)

    def loss(self, batch: Tensors) -> Tensor:
        features, loss, boxes, scores = self._first_stage(batch)
        proposals = batch["proposals"] if "proposals" in batch else suppress(boxes, scores, self._kept)
        return loss + self._second_stage(features, proposals, batch)

    def update(self, batch: Tensors) -> None:
        if self._clip_norm > 0:
            torch.nn.utils.clip_grad_norm_(self._trained, self._clip_norm, foreach=True)
        super().update(batch)
