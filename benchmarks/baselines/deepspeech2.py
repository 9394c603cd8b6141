"""The network of models/deepspeech2/network.cpp, with the same weights, written for speed in PyTorch.

Clips of one length run as plain tensors. Otherwise they are packed once, after the convolutions, and stay
packed through all the recurrent layers, so that a plain batch norm sees only real steps.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import batch_norm, conv2d, ctc_loss, hardtanh, linear
from torch.nn.utils.rnn import pack_padded_sequence

from modes import Compilation
from training import Baseline, Tensors, channels_last

CLIP_NORM = 400.0
RELU_CAP = 20.0
FRAMES_A_STEP = 2
STRIDES = [(FRAMES_A_STEP, 2), (1, 2)]
PADDING = (5, 0)
CUDNN_MOST_LABELS = 255
# The cuDNN, oneDNN or native calls behind nn.RNN, nn.GRU and nn.LSTM.
LAYERS: dict[str, Callable[..., tuple[Tensor, ...]]] = {
    "rnn": torch.rnn_relu,
    "gru": torch.gru,
    "lstm": torch.lstm,
}

warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


def normalize(x: Tensor, norm: list[Tensor]) -> Tensor:
    mean, variance, weight, bias = norm
    return batch_norm(x, mean, variance, weight, bias, training=True)


def rows_of(images: Tensor) -> Tensor:
    """Channels-last images as [clips * steps, bands * channels]."""
    return images.permute(0, 2, 3, 1).flatten(2).flatten(0, 1)


def activate_rows(images: Tensor, chosen: Tensor, norm: list[Tensor]) -> Tensor:
    real = rows_of(images).index_select(0, chosen).view(-1, images.shape[1])
    return hardtanh(normalize(real, norm), 0.0, RELU_CAP).view(len(chosen), -1)


def convolve(x: Tensor, filters: list[Tensor], norms: list[list[Tensor]], real: Tensor | None) -> Tensor:
    """Gives time-major rows: all of them, or those that `real` lists."""
    x = conv2d(x, filters[0].to(x.dtype), None, STRIDES[0], PADDING)
    clips, channels, steps, bands = x.shape
    if real is None:
        x = hardtanh(normalize(x, norms[0]), 0.0, RELU_CAP)
    else:
        x = x.new_zeros(clips * steps, bands * channels).index_copy_(
            0, real, activate_rows(x, real, norms[0])
        )
        x = x.view(clips, steps, bands, channels).permute(0, 3, 1, 2)
    x = conv2d(x, filters[1].to(x.dtype), None, STRIDES[1], PADDING)
    if real is not None:
        return activate_rows(x, real, norms[1])
    return hardtanh(normalize(x, norms[1]), 0.0, RELU_CAP).permute(2, 0, 3, 1).reshape(steps * clips, -1)


def join_directions(states: Tensor, norm: list[Tensor]) -> Tensor:
    first, *second = states.split(len(norm[0]), dim=1)
    return normalize(first + second[0] if second else first, norm)


class Model(Baseline):
    def __init__(
        self, weights: Tensors, settings: dict[str, str], dtype: torch.dtype, compilation: Compilation
    ) -> None:
        self._weights, self._dtype, self._cell = weights, dtype, settings["cell"]
        self._layers = int(settings["layers"])
        self._directions = ["", "_reverse"][: 1 + int(settings["bidirectional"])]
        self._trained = [weight for weight in weights.values() if weight.requires_grad]
        self._second_bias = torch.zeros_like(weights["recurrent.0.bias"], dtype=dtype)
        self.optimizers = [
            torch.optim.SGD(self._trained, momentum=0.9, fused=True)
            if settings["optimizer"] == "sgd"
            else torch.optim.Adam(self._trained, fused=True, capturable=self._second_bias.is_cuda)
        ]
        # PyTorch reads these on the host. A batch names its own by a key, which also keeps batches of other
        # lengths from replaying its CUDA graph.
        self._clips_a_step: dict[str, Tensor] = {}
        compiled = torch.compile(fullgraph=True, dynamic=False, disable=compilation == "none")
        self._convolve, self._join_directions = compiled(convolve), compiled(join_directions)

    def prepare(self, tensors: Tensors) -> Tensors:
        lengths, order = tensors["steps"].sort(descending=True, stable=True)
        lengths, order = lengths[lengths > 0], order[lengths > 0]
        clips, steps, counts = len(order), int(lengths[0]), tensors["label_counts"][order]
        spectrograms = tensors["spectrograms"][order, : steps * FRAMES_A_STEP].permute(0, 3, 1, 2)
        labels = tensors["labels"][order]
        batch = {
            "spectrograms": channels_last(spectrograms.to(self._dtype)),
            # In the form that cuDNN's CTC takes, which a CUDA graph can hold.
            "labels": labels[torch.arange(labels.shape[1]) < counts[:, None]],
            "label_counts": counts,
            "steps": lengths,
            "learning_rate": tensors["learning_rate"],
        }
        if lengths[-1] < steps:
            packed = pack_padded_sequence(torch.arange(clips * steps).view(clips, steps), lengths, True)
            batch["real"] = packed.data
            batch["real_time_major"] = packed.data % steps * clips + packed.data // steps
            key = f"lengths {lengths.tolist()}"
            batch[key], self._clips_a_step[key] = torch.empty(0), packed.batch_sizes
        elif counts.max() <= CUDNN_MOST_LABELS:
            batch["suits_cudnn"] = torch.empty(0)
        return batch

    def _norm(self, layer: str) -> list[Tensor]:
        return [
            self._weights[f"{layer}.norm.{part}"]
            for part in ("running_mean", "running_var", "weight", "bias")
        ]

    def _recur(self, layer: str, x: Tensor, clips: int, clips_a_step: Tensor | None) -> Tensor:
        flat = []
        for direction in self._directions:
            parts = ("input_weight", "hidden_weight", "bias")
            flat += [self._weights[f"{layer}.{part}{direction}"].to(self._dtype) for part in parts]
            flat.append(self._second_bias)
        zeros = x.new_zeros(len(self._directions), clips, flat[1].shape[1])
        common = (
            (zeros, zeros) if self._cell == "lstm" else zeros,
            flat,
            True,
            1,
            0.0,
            True,
            len(zeros) == 2,
        )
        if clips_a_step is None:
            return LAYERS[self._cell](x.unflatten(0, (-1, clips)), *common, False)[0].flatten(0, 1)
        return LAYERS[self._cell](x, clips_a_step, *common)[0]

    def loss(self, batch: Tensors) -> Tensor:
        clips, _, frames, _ = batch["spectrograms"].shape
        clips_a_step = next((self._clips_a_step[key] for key in batch if key in self._clips_a_step), None)
        names = [f"convolution.{index}" for index in range(len(STRIDES))]
        filters = [self._weights[f"{name}.weight"] for name in names]
        x = self._convolve(
            batch["spectrograms"], filters, [self._norm(name) for name in names], batch.get("real")
        )
        for index in range(self._layers):
            layer = f"recurrent.{index}"
            x = self._join_directions(self._recur(layer, x, clips, clips_a_step), self._norm(layer))
        output = self._weights["output.weight"]
        scores = linear(x, output.to(self._dtype)).log_softmax(1, dtype=output.dtype)
        if clips_a_step is not None:
            padded = scores.new_zeros(-(-frames // FRAMES_A_STEP) * clips, len(output))
            scores = padded.index_copy_(0, batch["real_time_major"], scores)
        scores = scores.unflatten(0, (-1, clips))
        labelled = (scores, batch["labels"], batch["steps"], batch["label_counts"])
        if scores.is_cuda and scores.dtype == torch.float32 and "suits_cudnn" in batch:
            # ctc_loss copies to the host on its way here, which a CUDA graph cannot hold.
            return torch._cudnn_ctc_loss(*labelled, 0, True, False)[0].sum() / clips
        return ctc_loss(*labelled, reduction="sum") / clips

    def update(self, batch: Tensors) -> None:
        torch.nn.utils.clip_grad_norm_(self._trained, CLIP_NORM, foreach=True)
        super().update(batch)
