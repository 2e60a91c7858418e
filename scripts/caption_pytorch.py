#!/usr/bin/env python3
"""Captions images with a limn model in PyTorch, at its best on a CPU: limn caption's peer.

The weights are mapped, the next batch is decoded on other threads, and one beam search serves a
whole batch. Prints a line of JSON for each image.
"""

import argparse
import json
import math
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from bench_pytorch import SlicedMaxPool, add_convolution_flag, encode
from PIL import Image
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional


class Captioner:
    def __init__(self, path: Path, nnpack: bool) -> None:
        with safe_open(path, "pt") as file:
            self.facts = json.loads(file.metadata()["limn"])
            self.weights = {name: file.get_tensor(name) for name in file.offset_keys()}
        self.nnpack = nnpack
        self.layout = torch.contiguous_format if nnpack else torch.channels_last
        self.pool = SlicedMaxPool() if nnpack else torch.nn.MaxPool2d(2)
        self.convolutions = [n for n in range(37) if f"encoder.features.{n}.bias" in self.weights]
        for n in self.convolutions:
            name = f"encoder.features.{n}.weight"
            self.weights[name] = self.weights[name].contiguous(memory_format=self.layout)

    def layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def read(self, path: Path) -> Tensor:
        how = self.facts["preprocessing"]
        size, crop = how["image_size"], how["crop_size"]
        image = Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
        corner = max(0, math.ceil((size - crop) / 2) - 1)
        pixels = np.asarray(image)[corner : corner + crop, corner : corner + crop]
        normalised = (pixels - np.float32(how["mean"])) / np.float32(how["std"])
        return torch.from_numpy(normalised).permute(2, 0, 1)

    def vgg(self, x: Tensor) -> Tensor:
        for n in self.convolutions:
            x = functional.conv2d(x, *self.layer(f"encoder.features.{n}"), padding=1)
            # A pooling takes a number too. It leaves the ReLU a quarter of the work.
            x = (x if n + 2 in self.convolutions else self.pool(x)).relu_()
        for name in ("encoder.classifier.0", "encoder.classifier.3", "projection"):
            x = functional.linear(x.flatten(1), *self.layer(name)).relu_()
        return x

    def step(self, x: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        return tuple(
            torch.lstm_cell(x, state, *(self.weights[f"decoder.lstm.{n}_l0"] for n in names))
        )

    def caption(self, images: Tensor, beams: int) -> list[str]:
        vocabulary, count = self.facts["vocab"], len(images)
        end = len(vocabulary)
        vectors = encode(self.vgg, images.contiguous(memory_format=self.layout), self.nnpack)
        zeros = torch.zeros(count, self.facts["architecture"]["rnn_size"])
        state = self.step(vectors, (zeros, zeros))
        words = torch.full((count, 1), end)
        scores, best_scores = torch.zeros(count, 1), torch.full((count,), -math.inf)
        best: list[list[int]] = [[]] * count
        for length in range(1, self.facts["max_length"] + 1):
            state = self.step(self.weights["decoder.embedding.weight"][words[:, -1]], state)
            log_probs = functional.linear(state[0], *self.layer("decoder.output")).log_softmax(1)
            width = scores.shape[1]
            scores, chosen = (log_probs + scores.view(-1, 1)).view(count, -1).topk(beams)
            parents = (chosen // (end + 1) + width * torch.arange(count).unsqueeze(1)).flatten()
            words = torch.cat([words[parents], (chosen % (end + 1)).view(-1, 1)], 1)
            state = tuple(part[parents] for part in state)

            over = (words[:, -1] == end).view(count, beams) | (length == self.facts["max_length"])
            finished, which = scores.masked_fill(~over, -math.inf).max(1)
            for image in (finished > best_scores).nonzero().flatten().tolist():
                best[image] = words[image * beams + which[image]].tolist()
            best_scores = torch.maximum(best_scores, finished)
            scores = scores.masked_fill(over, -math.inf)
            if (best_scores >= scores.max(1).values).all():
                break
        return [" ".join(vocabulary[word] for word in each if word != end) for each in best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="an image, or a folder of nothing else")
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--beam_size", type=int, default=3)
    parser.add_argument("--batch_size", type=int, default=16)
    add_convolution_flag(parser)
    options = parser.parse_args()
    torch.set_flush_denormal(True)
    captioner = Captioner(options.model, options.convolutions == "nnpack")
    files = sorted(options.path.iterdir()) if options.path.is_dir() else [options.path]
    size = options.batch_size

    with ThreadPoolExecutor(torch.get_num_threads()) as readers, torch.inference_mode():

        def start_reading(first: int) -> list[Future[Tensor]]:
            return [readers.submit(captioner.read, file) for file in files[first : first + size]]

        coming = start_reading(0)
        for first in range(0, len(files), size):
            images = torch.stack([image.result() for image in coming])
            coming = start_reading(first + size)
            for index, caption in enumerate(captioner.caption(images, options.beam_size), first):
                print(json.dumps({"file": str(files[index]), "caption": caption}), flush=True)


if __name__ == "__main__":
    main()
