#!/usr/bin/env python3
"""Times limn's model in PyTorch, at PyTorch's best. Prints a line of JSON for each measurement.

The flags, their defaults and the recipes are those of `limn bench`, and the weights are random. On
a GPU it uses bf16, channels_last, fused Adam, fused attention and cuDNN's autotuner, and times each
job as it is and then captured in CUDA graphs. Its batches are on the device beforehand, so unlike
limn it pays nothing for loading. On a card without bf16 it uses fp16 with loss scaling, as limn
does. On a CPU it trains in fp32, tunes malloc, lets finished captions leave Up-Down's loop, and
uses NNPACK's Winograd convolutions for VGG if this PyTorch has them. Other encoders' features are
in bf16 if the processor has that.
"""

import argparse
import itertools
import json
import resource
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from lib.bench_options import parse_with_model_flags
from lib.cuda_graphs import Step, capture
from lib.measure import restart_with_tuned_malloc
from lib.torch_batched_decoders import UpDown, make_decoder
from lib.torch_decoders import Projection
from lib.torch_encoders import VGG_DEPTHS, Features, make_encoder
from lib.torch_precision import cpu_has_bf16, half_type
from torch import Tensor, nn

JOBS = ("features", "cached", "frozen", "finetune")
MAX_LENGTH = 16
BATCHES = 8
CLIP = 0.1
LARGE = 4_000_000
NNPACK_BATCH = 16

Encoded = TypeVar("Encoded")


class Captions(NamedTuple):
    """By time step, and cut at the longest. Only the rows that have a target get logits."""

    words: Tensor
    rows: Tensor
    targets: Tensor
    lengths: Tensor  # On the host.


def draw_captions(count: int, vocabulary: int, device: torch.device) -> Captions:
    """With the lengths and word frequencies of limn's own random data."""
    lengths = (10.5 + 2.5 * torch.randn(count)).round().clamp(1, MAX_LENGTH).long()
    words = ((vocabulary + 1) ** torch.rand(int(lengths.max()), count) - 1).long()
    boundary = torch.full((1, count), vocabulary)
    position = torch.arange(len(words) + 1).unsqueeze(1)
    targets = torch.where(position == lengths, boundary, torch.cat([words, boundary]))
    rows = (position <= lengths).flatten().nonzero().flatten()
    parts = (torch.cat([boundary, words]), rows, targets.flatten()[rows])
    words, rows, targets = (part.to(device) for part in parts)
    return Captions(words, rows, targets, lengths)


class SlicedMaxPool(nn.Module):
    """Several times faster than MaxPool2d on a CPU in the plain layout, but not its gradient."""

    def forward(self, x: Tensor) -> Tensor:
        x = x[..., : x.shape[2] // 2 * 2, : x.shape[3] // 2 * 2]
        x = torch.maximum(x[:, :, 0::2], x[:, :, 1::2])
        return torch.maximum(x[..., 0::2], x[..., 1::2])


def encode(encoder: Callable[[Tensor], Encoded], images: Tensor, nnpack: bool) -> Encoded:
    """With oneDNN off, batches of 16 or more go to NNPACK. oneDNN is faster at everything else."""
    torch.backends.mkldnn.enabled = not (nnpack and len(images) >= NNPACK_BATCH)
    features = encoder(images)
    torch.backends.mkldnn.enabled = True
    return features


def add_convolution_flag(parser: argparse.ArgumentParser) -> None:
    choices = ["nnpack"] * torch.backends.nnpack.is_available() + ["channels_last"]
    parser.add_argument("--convolutions", choices=choices, default=choices[0], help="on a CPU")


def count_values(*modules: nn.Module) -> int:
    """As limn counts parameters: with a batch norm's statistics."""
    tensors = (tensor for module in modules for tensor in module.state_dict().values())
    return sum(tensor.numel() for tensor in tensors if tensor.is_floating_point())


class Job:
    """A model, its optimiser and its images."""

    def __init__(self, name: str, options: argparse.Namespace, device: torch.device) -> None:
        self.options = options
        self.on_gpu = device.type == "cuda"
        self.half = half_type(device)
        self.scaler = torch.GradScaler(enabled=self.half == torch.float16)
        self.fine_tunes = name == "finetune"
        wants_nnpack = options.convolutions == "nnpack" and options.encoder in VGG_DEPTHS
        self.nnpack = wants_nnpack and not (self.on_gpu or options.compile)
        rounds = name == "features" and not wants_nnpack and cpu_has_bf16()
        real = self.half if self.on_gpu or rounds else torch.float32
        layout = torch.contiguous_format if self.nnpack else torch.channels_last
        pool = SlicedMaxPool if self.nnpack and not self.fine_tunes else partial(nn.MaxPool2d, 2)
        crop, batch = options.crop_size, options.batch_size

        with torch.device("meta") if name == "cached" else device:
            encoder = make_encoder(
                options.encoder, options.cnn_width, crop, options.cnn_dropout, pool
            ).to(memory_format=layout)
        self.side = 0 if options.decoder == "lstm" else min(options.grid_size, encoder.grid_side)
        self.cached: Features | None = None
        with device:
            self.projection = Projection(
                encoder.vector_size, encoder.grid_channels, options.input_encoding_size, self.side
            )
            self.decoder = make_decoder(options)
            if name == "cached":
                cells = torch.rand(batch, self.side**2, encoder.grid_channels, dtype=real)
                self.cached = torch.rand(batch, encoder.vector_size, dtype=real), cells
            else:
                self.images = torch.randn(batch, 3, crop, crop, dtype=real)
                self.images = self.images.contiguous(memory_format=layout)
        self.sizes = {
            "cnn_parameters": count_values(encoder, self.projection),
            "lm_parameters": count_values(self.decoder),
        }

        with_cnn = [encoder, self.projection] if options.freeze_projection else [encoder]
        with_decoder = [self.decoder] + ([] if options.freeze_projection else [self.projection])
        groups = [self.group_of(with_decoder, 4e-4, options.optim, options.weight_decay)]
        if self.fine_tunes:
            groups.append(
                self.group_of(with_cnn, 1e-5, options.cnn_optim, options.cnn_weight_decay)
            )
        else:
            # Frozen weights are rounded once, not at each step.
            nn.ModuleList(with_cnn).requires_grad_(False).to(real)
        self.optimizer = torch.optim.Adam(
            groups, betas=(0.8, 0.999), fused=True, capturable=self.on_gpu
        )
        trained = [p for group in self.optimizer.param_groups for p in group["params"]]
        self.large = [p for p in trained if p.numel() >= LARGE]
        self.small = [p for p in trained if p.numel() < LARGE]

        self.encoder, self.loss = encoder, self.output_loss
        if options.compile:
            frozen = {"freezing": not (self.on_gpu or self.fine_tunes)}
            self.encoder = torch.compile(encoder, dynamic=False, options=frozen)
            self.decoder.compile_parts()
            self.loss = torch.compile(self.output_loss, dynamic=True)

    @staticmethod
    def group_of(
        modules: Sequence[nn.Module], rate: float, optim: str, decay: float
    ) -> dict[str, object]:
        decaying = {"weight_decay": decay, "decoupled_weight_decay": optim == "adamw"}
        return {"params": list(nn.ModuleList(modules).parameters()), "lr": rate, **decaying}

    def features(self) -> Features:
        """With the grid pooled, as [images, cells, channels], if the decoder reads it."""
        if self.cached is not None:
            return self.cached
        with torch.set_grad_enabled(self.fine_tunes):
            vectors, grids = encode(self.encoder, self.images, self.nnpack)
            if self.side:
                grids = nn.functional.adaptive_avg_pool2d(grids, self.side).flatten(2).mT
        return vectors, grids

    def output_loss(self, hidden: Tensor, targets: Tensor) -> Tensor:
        logits = self.decoder.output(nn.functional.dropout(hidden, self.options.drop_prob_lm))
        smoothing = self.options.label_smoothing
        return nn.functional.cross_entropy(logits, targets, label_smoothing=smoothing)

    def step(self, captions: Captions) -> None:
        dropout, options = nn.functional.dropout, self.options
        # A captured graph must not keep rounded weights from an earlier step.
        with torch.autocast("cuda", self.half, enabled=self.on_gpu, cache_enabled=False):
            vectors, grids = self.features()
            vectors = self.projection(dropout(vectors, options.cnn_dropout)).relu_()
            if self.side:
                grids = self.projection.grid(dropout(grids, options.cnn_dropout)).relu_()
            words = self.decoder.embedding(captions.words).to(vectors.dtype)
            words = dropout(words, options.embedding_dropout)
            if isinstance(self.decoder, UpDown) and not self.on_gpu:
                hidden = self.decoder.packed_states(vectors, grids, words, captions.lengths)
            else:
                hidden = self.decoder.states(vectors, grids, words)
            loss = self.loss(hidden.flatten(0, 1).index_select(0, captions.rows), captions.targets)
        self.optimizer.zero_grad(set_to_none=True)
        torch.autograd.backward(self.scaler.scale(loss))
        self.scaler.unscale_(self.optimizer)
        if options.grad_clip_norm:
            nn.utils.clip_grad_norm_(self.large + self.small, options.grad_clip_norm, foreach=True)
        # The foreach clamp is few launches but two passes, which only small tensors gain by.
        for large in self.large:
            large.grad.clamp_(-CLIP, CLIP)
        nn.utils.clip_grad_value_(self.small, CLIP, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()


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
    parser.add_argument("--jobs", default=",".join(JOBS[1:]))
    options = parse_with_model_flags(parser)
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
    else:
        restart_with_tuned_malloc()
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
            if name == "features":
                steps = [job.features]
            rate = steps_per_second(capture(steps) if graphs else steps, options.seconds, on_gpu)
            result = {"job": name, "compiled": options.compile, "graphs": graphs}
            rest = {"images_per_s": options.batch_size * rate, "torch": torch.__version__}
            rest["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            print(json.dumps(result | rest | job.sizes), flush=True)


if __name__ == "__main__":
    main()
