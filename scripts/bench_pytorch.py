#!/usr/bin/env python3
"""Times limn's model in PyTorch, at PyTorch's best. Prints a line of JSON for each measurement.

The flags and their defaults are those of `limn bench`. On a GPU it uses bf16, channels_last, fused
Adam and cuDNN's autotuner, and times each job as it is and then captured in CUDA graphs. Its
batches are on the device beforehand, so unlike limn it pays nothing for loading. On a card without
bf16 it uses fp32, as limn does, though fp16 would be faster there. On a CPU it tunes malloc, and
uses NNPACK's Winograd convolutions if this PyTorch has them.
"""

import argparse
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from lib.measure import TUNED_MALLOC
from torch import Tensor, nn

JOBS = ("cached", "frozen", "finetune")
STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
FC_SIZE = 4096
MAX_LENGTH = 16
BATCHES = 8
CLIP = 0.1
LARGE = 4_000_000
NNPACK_BATCH = 16

Step = Callable[[], object]


class Captions(NamedTuple):
    """By time step, and cut at the longest. Only the rows that have a target get logits."""

    words: Tensor
    rows: Tensor
    targets: Tensor


def draw_captions(count: int, vocabulary: int, device: torch.device) -> Captions:
    """With the lengths and word frequencies of limn's own random data."""
    lengths = (10.5 + 2.5 * torch.randn(count)).round().clamp(1, MAX_LENGTH).long()
    words = ((vocabulary + 1) ** torch.rand(int(lengths.max()), count) - 1).long()
    boundary = torch.full((1, count), vocabulary)
    position = torch.arange(len(words) + 1).unsqueeze(1)
    targets = torch.where(position == lengths, boundary, torch.cat([words, boundary]))
    rows = (position <= lengths).flatten().nonzero().flatten()
    parts = (torch.cat([boundary, words]), rows, targets.flatten()[rows])
    return Captions(*(part.to(device) for part in parts))


def scaled(size: int, width: float) -> int:
    return 8 * max(1, round(size * width / 8))


class SlicedMaxPool(nn.Module):
    """Several times faster than MaxPool2d on a CPU in the plain layout, but not its gradient."""

    def forward(self, x: Tensor) -> Tensor:
        x = x[..., : x.shape[2] // 2 * 2, : x.shape[3] // 2 * 2]
        x = torch.maximum(x[:, :, 0::2], x[:, :, 1::2])
        return torch.maximum(x[..., 0::2], x[..., 1::2])


def make_vgg(width: float, crop_size: int, sliced_pooling: bool) -> nn.Module:
    """Through fc7's ReLU."""
    layers: list[nn.Module] = []
    channels = 3
    for full, depth in STAGES:
        for _ in range(depth):
            layers += [nn.Conv2d(channels, scaled(full, width), 3, padding=1), nn.ReLU(True)]
            channels = scaled(full, width)
        layers.append(SlicedMaxPool() if sliced_pooling else nn.MaxPool2d(2))
    fc = scaled(FC_SIZE, width)
    layers += [nn.Flatten(), nn.Linear(channels * (crop_size // 32) ** 2, fc), nn.ReLU(True)]
    layers += [nn.Dropout(0.5), nn.Linear(fc, fc), nn.ReLU(True)]
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*layers)


def encode(encoder: Callable[[Tensor], Tensor], images: Tensor, nnpack: bool) -> Tensor:
    """With oneDNN off, batches of 16 or more go to NNPACK. oneDNN is faster at everything else."""
    torch.backends.mkldnn.enabled = not (nnpack and len(images) >= NNPACK_BATCH)
    features = encoder(images)
    torch.backends.mkldnn.enabled = True
    return features


def add_convolution_flag(parser: argparse.ArgumentParser) -> None:
    choices = ["nnpack"] * torch.backends.nnpack.is_available() + ["channels_last"]
    parser.add_argument("--convolutions", choices=choices, default=choices[0], help="on a CPU")


class Job:
    """A model, its optimiser and its images."""

    def __init__(self, name: str, options: argparse.Namespace, device: torch.device) -> None:
        self.options = options
        self.on_gpu = device.type == "cuda"
        self.halved = self.on_gpu and torch.cuda.get_device_capability()[0] >= 8
        self.fine_tunes = name == "finetune"
        self.nnpack = options.convolutions == "nnpack" and not (self.on_gpu or options.compile)
        real = torch.bfloat16 if self.halved else torch.float32
        features = scaled(FC_SIZE, options.cnn_width)
        encoding, classes = options.input_encoding_size, options.vocab_size + 1
        with device:
            self.project = nn.Sequential(
                nn.Dropout(0.5), nn.Linear(features, encoding), nn.ReLU(True)
            )
            self.embed = nn.Embedding(classes, encoding)
            self.lstm = nn.LSTM(encoding, options.rnn_size)
            self.output = nn.Sequential(nn.Dropout(0.5), nn.Linear(options.rnn_size, classes))
            if name == "cached":
                self.encoder = nn.Identity()
                self.images = torch.rand(options.batch_size, features, dtype=real)
            else:
                # Without tensor cores, cuDNN is faster in the plain layout.
                plain = self.nnpack or (self.on_gpu and not self.halved)
                layout = torch.contiguous_format if plain else torch.channels_last
                sliced = self.nnpack and not self.fine_tunes
                self.encoder = make_vgg(options.cnn_width, options.crop_size, sliced)
                self.encoder.to(memory_format=layout)
                side = options.crop_size
                self.images = torch.randn(options.batch_size, 3, side, side, dtype=real)
                self.images = self.images.contiguous(memory_format=layout)

        decoder = nn.ModuleList([self.project, self.embed, self.lstm, self.output])
        groups = [{"params": list(decoder.parameters()), "lr": 4e-4}]
        if self.fine_tunes:
            groups.append({"params": list(self.encoder.parameters()), "lr": 1e-5})
        else:
            # Frozen weights are rounded once, not at each step.
            self.encoder.requires_grad_(False).to(real)
        self.optimizer = torch.optim.Adam(
            groups, betas=(0.8, 0.999), fused=True, capturable=self.on_gpu
        )
        trained = [p for group in self.optimizer.param_groups for p in group["params"]]
        self.large = [p for p in trained if p.numel() >= LARGE]
        self.small = [p for p in trained if p.numel() < LARGE]

        self.loss = self.output_loss
        if options.compile:
            # The LSTM stays as it is: it is one library call, which the compiler cannot enter.
            frozen = {"freezing": not (self.on_gpu or self.fine_tunes)}
            self.encoder = torch.compile(self.encoder, dynamic=False, options=frozen)
            self.loss = torch.compile(self.output_loss, dynamic=True)

    def output_loss(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.output(hidden), targets)

    def step(self, captions: Captions) -> None:
        # A captured graph must not keep rounded weights from an earlier step.
        with torch.autocast("cuda", torch.bfloat16, enabled=self.halved, cache_enabled=False):
            with torch.set_grad_enabled(self.fine_tunes):
                features = encode(self.encoder, self.images, self.nnpack)
            vectors = self.project(features).unsqueeze(1).expand(-1, self.options.seq_per_img, -1)
            words = self.embed(captions.words).to(vectors.dtype)
            hidden, _ = self.lstm(torch.cat([vectors.flatten(0, 1).unsqueeze(0), words]))
            loss = self.loss(
                hidden[1:].flatten(0, 1).index_select(0, captions.rows), captions.targets
            )
        self.optimizer.zero_grad(set_to_none=True)
        loss.backward()
        # The foreach clamp is few launches but two passes, which only small tensors gain by.
        for large in self.large:
            large.grad.clamp_(-CLIP, CLIP)
        nn.utils.clip_grad_value_(self.small, CLIP, foreach=True)
        self.optimizer.step()


def capture(steps: Sequence[Step]) -> list[Step]:
    """A graph for each batch, so that nothing is padded or copied. They replay in this order."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for step in steps:
            step()
    torch.cuda.synchronize()
    pool = torch.cuda.graph_pool_handle()
    graphs = [torch.cuda.CUDAGraph() for _ in steps]
    for graph, step in zip(graphs, steps, strict=True):
        with torch.cuda.graph(graph, pool=pool, stream=side):
            step()
    return [graph.replay for graph in graphs]


def steps_per_second(steps: Sequence[Step], seconds: float, on_gpu: bool) -> float:
    """Warms up as limn does, and on a GPU with every shape."""
    cycle = itertools.cycle(steps)

    def run(duration: float, least: int) -> float:
        began, count = time.perf_counter(), 0
        while count < least or time.perf_counter() - began < duration:
            next(cycle)()
            count += 1
        if on_gpu:
            torch.cuda.synchronize()
        return count / (time.perf_counter() - began)

    run(0, 2 * len(steps) if on_gpu else 2)
    run(seconds / 4, 0)
    return run(seconds, 2)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    add_convolution_flag(parser)
    parser.add_argument("--jobs", default=",".join(JOBS))
    for name, default in {"seconds": 5.0, "cnn_width": 1.0}.items():
        parser.add_argument(f"--{name}", type=float, default=default)
    sizes = {"batch_size": 16, "seq_per_img": 5, "vocab_size": 9567, "crop_size": 224}
    for name, size in {**sizes, "rnn_size": 512, "input_encoding_size": 512}.items():
        parser.add_argument(f"--{name}", type=int, default=size)
    options = parser.parse_args()
    if not set(options.jobs.split(",")) <= set(JOBS):
        parser.error(f"--jobs takes some of {', '.join(JOBS)}")
    if options.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("this PyTorch sees no GPU")
    return options


def main() -> None:
    options = parse_options()
    device = torch.device(options.device)
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device.index or 0)
    elif "GLIBC_TUNABLES" not in os.environ:
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, **TUNED_MALLOC})
    torch.set_flush_denormal(True)
    torch.manual_seed(123)
    torch.backends.cudnn.benchmark = True
    count = options.batch_size * options.seq_per_img
    batches = [draw_captions(count, options.vocab_size, device) for _ in range(BATCHES)]
    jobs = {name: Job(name, options, device) for name in options.jobs.split(",")}
    # Graphs come last, since a capture that fails ends the process.
    for graphs in (False, True) if on_gpu else (False,):
        for name, job in jobs.items():
            steps: list[Step] = [partial(job.step, captions) for captions in batches]
            rate = steps_per_second(capture(steps) if graphs else steps, options.seconds, on_gpu)
            result = {"job": name, "compiled": options.compile, "graphs": graphs}
            rest = {"images_per_s": options.batch_size * rate, "torch": torch.__version__}
            print(json.dumps(result | rest), flush=True)


if __name__ == "__main__":
    main()
