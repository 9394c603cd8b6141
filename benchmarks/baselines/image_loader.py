"""Times torchvision's ImageNet training loaders on one thread, as bench_kernels' image_loader times ours."""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator

import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

BATCH_SIZE = 16
SIDE = 224
SECONDS = 2.0


def with_pillow(folder: str) -> ImageFolder:
    """The loader of PyTorch's ImageNet example, less its normalisation."""
    steps = [transforms.RandomResizedCrop(SIDE), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    return ImageFolder(folder, transforms.Compose(steps))


def with_tensors(folder: str) -> ImageFolder:
    """The form that torchvision recommends for speed, which keeps bytes throughout."""
    steps = [v2.RandomResizedCrop(SIDE, antialias=True), v2.RandomHorizontalFlip()]
    return ImageFolder(folder, v2.Compose(steps), loader=lambda path: decode_image(path, ImageReadMode.RGB))


def images_per_second(make: Callable[[str], ImageFolder], folder: str) -> float:
    loader = DataLoader(make(folder), BATCH_SIZE, shuffle=True, drop_last=True)
    if len(loader) == 0:
        raise SystemExit(f"{folder} has fewer than {BATCH_SIZE} images")
    batches: Iterator[object] = itertools.chain.from_iterable(itertools.repeat(loader))
    next(batches)
    start, images = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        next(batches)
        images += BATCH_SIZE
    return images / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help=f"class folders with at least {BATCH_SIZE} images")
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    for make in (with_pillow, with_tensors):
        print(f"{make.__name__}: {images_per_second(make, folder):.0f} images/s")


if __name__ == "__main__":
    main()
