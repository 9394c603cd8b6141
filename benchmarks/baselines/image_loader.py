"""Times PyTorch's DataLoader for `bench_train data bench`.

Standard input names the images, each ended by a NUL. It prints the faster form and its images a second.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.datasets.folder import pil_loader
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

from modes import MODES

WARM_UP_SHARE = 0.25


class Images(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, files: list[str], steps: list[Callable[[Any], Any]]) -> None:
        self._files = files
        self._load = v2.Compose(steps)

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self._load(self._files[index]), 0


def augmentation(kind: str, side: int) -> list[Callable[[Any], Any]]:
    if kind == "crop":
        return [v2.RandomResizedCrop(side), v2.RandomHorizontalFlip()]
    square = [v2.Resize(side), v2.CenterCrop(side)]
    return square if kind == "none" else [*square, v2.RandomCrop(side, side // 8), v2.RandomHorizontalFlip()]


def decode(file: str) -> torch.Tensor:
    pixels: torch.Tensor = decode_image(file, ImageReadMode.RGB)
    return pixels


def images_per_second(images: Images, batch_size: int, workers: int, seconds: float) -> float:
    """Times whole rounds of one batch from each worker, in one endless epoch, so that no worker restarts."""
    sampler = RandomSampler(images, num_samples=1 << 60)
    batches = iter(DataLoader(images, batch_size, sampler=sampler, num_workers=workers))

    def rate_over(least_seconds: float) -> float:
        start, count = time.perf_counter(), 0
        while count == 0 or time.perf_counter() - start < least_seconds:
            count += sum(len(next(batches)[0]) for _ in range(workers))
        return count / (time.perf_counter() - start)

    rate_over(0)
    rate_over(seconds * WARM_UP_SHARE)
    return rate_over(seconds)


def main() -> None:
    allocator = MODES["eager"].environment(on_gpu=False)
    if not allocator.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, **allocator})

    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--side", "--batch-size", "--workers"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--augment", choices=("crop", "shift", "none"), required=True)
    parser.add_argument("--seconds", type=float, required=True)
    given = parser.parse_args()
    files = [os.fsdecode(name) for name in sys.stdin.buffer.read().split(b"\0")[:-1]]
    torch.set_num_threads(1)

    # Both give bytes, as Tally's loader does.
    steps = augmentation(given.augment, given.side)
    forms = {"pillow": [pil_loader, *steps, v2.PILToTensor()], "tensors": [decode, *steps]}
    rates = {
        name: images_per_second(Images(files, form), given.batch_size, given.workers, given.seconds)
        for name, form in forms.items()
    }
    fastest = max(rates, key=rates.__getitem__)
    print(fastest, rates[fastest])


if __name__ == "__main__":
    main()
