#!/usr/bin/env python3
"""Races limn's line reader against PyTorch on a CPU: its training steps, and reading a folder.

PyTorch gets batches of the same lines, already scaled and not distorted, while limn's times include
its loading and, for the folder, its start-up. PyTorch's time is the best of a packed and a padded
LSTM, in fp32 and in bf16, with its convolutions eager and compiled. limn runs between those, so
that both meet the same load on the machine, and its time is the median. It needs torch, h5py,
safetensors and Pillow.
"""

import argparse
import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import torch
from lib.measure import LIMN, checkpoint_metadata, restart_with_tuned_malloc, run
from lib.torch_line_reader import LineReader
from lib.torch_precision import cpu_has_bf16
from PIL import Image
from safetensors.torch import load_file

POOLED_BATCHES, READ_AT_ONCE = 8, 16
Line = tuple[Image.Image, list[int]]


def read_train_lines(h5_file: Path, json_file: Path, count: int) -> list[Line]:
    catalogue = json.loads(json_file.read_text("utf-8"))
    ids = {"<space>" if each == " " else each: i for i, each in enumerate(catalogue["alphabet"], 1)}
    lines: list[Line] = []
    end = 0
    with h5py.File(h5_file) as file:
        for line in catalogue["lines"]:
            start, end = end, end + line["width"] * line["height"]
            if line["split"] == "train" and len(lines) < count:
                grey = file["line_pixels"][start:end].reshape(line["height"], -1)
                lines.append((Image.fromarray(grey), [ids[s] for s in line["symbols"].split()]))
    return lines


def ink_of(model: LineReader, picture: Image.Image, height: int) -> torch.Tensor:
    size = max(1, round(picture.width * height / picture.height)), height
    grey = np.array(picture.convert("L").resize(size, Image.Resampling.BILINEAR))
    return model.whole_frames(1 - torch.from_numpy(grey).T.contiguous() / 255)


def training(model: LineReader, lines: list[Line], height: int, size: int) -> Callable[[], None]:
    inks = [(ink_of(model, picture, height), labels) for picture, labels in lines]
    pool = POOLED_BATCHES * size
    for first in range(0, len(inks), pool):
        inks[first : first + pool] = sorted(inks[first : first + pool], key=lambda it: len(it[0]))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def work() -> None:
        model.train()
        for first in range(0, len(inks), size):
            batch = inks[first : first + size]
            loss = model.loss([ink for ink, _ in batch], [labels for _, labels in batch])
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()
            optimizer.zero_grad()

    return work


def read_folder(model: LineReader, files: list[Path], height: int) -> None:
    model.eval()
    with torch.no_grad():
        inks = sorted((ink_of(model, Image.open(file), height) for file in files), key=len)
        for first in range(0, len(inks), READ_AT_ONCE):
            log_probs, lengths = model(inks[first : first + READ_AT_ONCE])
            for best, length in zip(log_probs.argmax(2).T, lengths, strict=True):
                best[:length].unique_consecutive()


def report(job: str, rounds: list[float], rates: dict[str, float]) -> float:
    ours = statistics.median(rounds)
    print(f"{job}: limn {ours:.1f} lines a second ({min(rounds):.1f} to {max(rounds):.1f})")
    for how, rate in rates.items():
        print(f"  PyTorch, {how}: {rate:.1f}; limn is {ours / rate:.2f} times as fast")
    return ours / max(rates.values())


def race(options: argparse.Namespace, folder: Path) -> float:
    lines = read_train_lines(options.input_h5, options.input_json, options.lines)
    files = [folder / f"{index}.png" for index in range(len(lines))]
    for (picture, _), file in zip(lines, files, strict=True):
        picture.save(file)
    data = ["--input_h5", options.input_h5, "--input_json", options.input_json, "--gpuid=-1"]
    flags = ["--config", options.config, "--checkpoint_path", folder, "--val_images_use=0"]
    flags += ["--patience=0", "--ctc_shortcut=0", "--cnn_dropout=0", "--max_iters=160", "--json"]
    checkpoint = folder / "model_id.safetensors"
    our_steps: list[float] = []
    our_reads: list[float] = []

    def time_limn() -> None:
        our_steps.append(run([options.limn, "train", *data, *flags]).results[0]["lines_per_s"])
        reading = ["transcribe", "--gpuid=-1", "--json", "--model", str(checkpoint), str(folder)]
        our_reads.append(len(files) / run([options.limn, *reading]).seconds)

    time_limn()
    metadata = checkpoint_metadata(checkpoint)
    settings, height = metadata["settings"], metadata["settings"]["line_height"]
    # Taking them in order of width makes this an even sample.
    sample = sorted(lines, key=lambda line: line[0].width)[options.every // 2 :: options.every]
    steps: dict[str, float] = {}
    reads: dict[str, float] = {}
    halves = [False, True] if cpu_has_bf16() else [False]
    for compiled in [False, True] if options.compile else [False]:
        model = LineReader(settings, len(metadata["vocab"]) + 1)
        model.load_state_dict(load_file(checkpoint))
        model.cnn.to(memory_format=torch.channels_last)
        if compiled:
            model.cnn.compile(dynamic=True)
        for model.packs, half in itertools.product([True, False], halves):
            how = f"{'compiled' if compiled else 'eager'}, {'packed' if model.packs else 'padded'}"
            how += ", bf16" if half else ", fp32"
            for rates, work, count in (
                (steps, training(model, sample, height, settings["batch_size"]), len(sample)),
                (reads, partial(read_folder, model, files, height), len(files)),
            ):
                # The first pass makes a plan for each shape. Autocast must not keep stale weights.
                with torch.autocast("cpu", enabled=half, cache_enabled=rates is reads):
                    work()
                    began = time.perf_counter()
                    work()
                rates[how] = count / (time.perf_counter() - began)
            print(f"timed PyTorch, {how}", flush=True)
            time_limn()
    return min(report("step", our_steps, steps), report("folder", our_reads, reads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input_h5", type=Path)
    parser.add_argument("input_json", type=Path)
    parser.add_argument("--limn", type=Path, default=LIMN)
    parser.add_argument("--config", default="washington")
    parser.add_argument("--lines", type=int, default=320, help="how many the folder has")
    parser.add_argument("--every", type=int, default=8, help="train PyTorch on one of so many")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    parser.add_argument("--least_ratio", type=float, default=0, help="the target")
    options = parser.parse_args()
    restart_with_tuned_malloc()
    torch.set_flush_denormal(True)
    # Each block is compiled for each precision, with gradients and without.
    torch._dynamo.config.recompile_limit = 64
    with tempfile.TemporaryDirectory() as folder:
        ratio = race(options, Path(folder))
    if ratio < options.least_ratio:
        raise SystemExit(f"FAILED: a ratio is {ratio:.2f}, under {options.least_ratio}.")


if __name__ == "__main__":
    main()
