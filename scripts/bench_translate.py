#!/usr/bin/env python3
"""Races limn's translator: its training against PyTorch, and its search against CTranslate2.

`train` times one epoch of a recipe on prepared data, in target tokens a second. PyTorch gets
a sample of batches of the same shapes, and the best of eager and compiled, in fp32 and in 16 bits.
It needs torch, h5py and safetensors.

`translate` times a trained model on a file, in fp32 and in int8. limn's time includes its
start-up, and CTranslate2 gets its best batch size and division of the threads. It also needs
ctranslate2 and sentencepiece.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from lib.measure import LIMN, checkpoint_metadata, restart_with_tuned_malloc, run
from lib.torch_precision import cpu_has_bf16, half_type
from lib.torch_translator import Batch, Translator, collate
from safetensors.torch import load_file

Pair = tuple[list[int], list[int]]
BOS, EOS = 1, 2


def padded_length(length: int) -> int:
    step = max(2, 2 ** (length.bit_length() - 1) // 4)
    return -(-length // step) * step


def read_batches(h5_file: Path, limit: int) -> list[Batch]:
    """They are cut as docs/translation.md describes."""
    with h5py.File(h5_file) as file:
        sides = [
            np.split(file[f"{side}_tokens"][:], file[f"{side}_lengths"][:].cumsum()[:-1])
            for side in ("source", "target")
        ]
    pairs = [(source.tolist(), target.tolist()) for source, target in zip(*sides, strict=True)]

    def cost(pair: Pair) -> int:
        return padded_length(max(map(len, pair)) + 1)

    batches: list[list[Pair]] = []
    for pair in sorted(pairs, key=lambda pair: (cost(pair), len(pair[1]), len(pair[0]))):
        if not batches or (len(batches[-1]) + 1) * cost(pair) > limit:
            batches.append([])
        batches[-1].append(pair)
    return [collate(batch, BOS, EOS) for batch in batches]


def pytorch_rate(checkpoint: Path, batches: list[Batch], compiled: bool, half: bool) -> float:
    metadata, device = checkpoint_metadata(checkpoint), batches[0].sources.device
    settings = metadata["settings"]
    model = Translator(settings, metadata["vocab_size"])
    model.load_state_dict(load_file(checkpoint))
    model.to(device)
    if compiled:
        # Layers that are alike share their compiled code, which saves minutes.
        for layer in (*model.encoder.layers, *model.decoder.layers):
            layer.compile(dynamic=True)
        model.output_loss = torch.compile(model.output_loss, dynamic=True)  # type: ignore[method-assign]
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def seconds_for(some: list[Batch]) -> float:
        began = time.perf_counter()
        for batch in some:
            with torch.autocast(device.type, half_type(device), enabled=half):
                loss = model(batch, settings["label_smoothing"])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), settings["grad_clip_norm"])
            optimizer.step()
            optimizer.zero_grad()
        loss.item()
        return time.perf_counter() - began

    # Any shape may be compiled again, so a compiled model first sees them all.
    seconds_for(batches if compiled else batches[:2])
    return sum(len(batch.rows) for batch in batches) / seconds_for(batches)


def race_training(options: argparse.Namespace, folder: Path) -> float:
    data = ["--input_h5", options.input_h5, "--input_json", options.input_json]
    flags = ["--config", options.config, "--gpuid", options.gpuid, "--checkpoint_path", folder]
    # A GPU captures a graph for each shape in the first epoch, which later ones make up for.
    flags += [f"--max_epochs={1 if options.gpuid < 0 else 20}", "--min_epoch_steps=0"]
    done = run(
        [options.limn, "train", *data, *flags, "--val_images_use=0", "--patience=0", "--json"]
    )
    ours = float(done.results[0]["tokens_per_s"])
    print(f"limn: {ours:.0f} target tokens a second, in {done.peak_gb:.2f} GB", flush=True)

    checkpoint = folder / "model_id.safetensors"
    device = torch.device("cpu" if options.gpuid < 0 else f"cuda:{options.gpuid}")
    limit = checkpoint_metadata(checkpoint)["settings"]["batch_size"]
    batches = [batch.to(device) for batch in read_batches(options.input_h5, limit)]
    # They are in order of length, so this is an even sample.
    batches = batches[options.every // 2 :: options.every]
    halves = [True] if options.gpuid >= 0 else [False, True] if cpu_has_bf16() else [False]
    best = 0.0
    for compiled, half in itertools.product([False, True], halves):
        rate = pytorch_rate(checkpoint, batches, compiled, half)
        how = f"{'compiled' if compiled else 'eager'}, {'16 bits' if half else 'fp32'}"
        print(f"PyTorch, {how}: {rate:.0f}; limn is {ours / rate:.2f} times as fast", flush=True)
        best = max(best, rate)
    return ours / best


def race_translation(options: argparse.Namespace, folder: Path) -> float:
    from lib import ctranslate_peer  # The other race does without its packages.

    metadata, threads = checkpoint_metadata(options.model), len(os.sched_getaffinity(0))
    ctranslate_peer.convert(options.model, metadata, folder)
    peer = ctranslate_peer.Peer(folder, metadata, options.file.read_text("utf-8").splitlines())
    command = [options.limn, "translate", "--gpuid=-1", "--model", options.model, options.file]
    ratios = []
    for ours, theirs in (("fp32", "float32"), ("int8", "int8")):
        layout = min(
            itertools.product({1, threads}, [threads], [16, 32, 64]),
            key=lambda each: peer.translate(theirs, options.beam_size, *each)[0],
        )
        flags = ["--beam_size", options.beam_size, "--precision", ours, "--json"]
        rounds = [
            (run([*command, *flags]), peer.translate(theirs, options.beam_size, *layout))
            for _ in range(options.rounds)
        ]
        seconds = statistics.median(done.seconds for done, _ in rounds)
        ratios.append(statistics.median(other[0] for _, other in rounds) / seconds)
        done, (_, texts) = rounds[0]
        pairs = zip(done.results, texts, strict=True)
        print(
            f"{ours}: limn {seconds:.2f} s, CTranslate2 {ratios[-1] * seconds:.2f} s with"
            f" {layout[0]} workers and batches of {layout[2]}; limn is {ratios[-1]:.2f} times as"
            f" fast; {sum(a['translation'] == b for a, b in pairs)} of {len(texts)} lines are equal"
        )
    return ratios[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default=LIMN)
    parser.add_argument("--gpuid", type=int, default=-1, help="for train")
    parser.add_argument("--least_ratio", type=float, default=0, help="the target")
    races = parser.add_subparsers(required=True)
    train = races.add_parser("train")
    train.add_argument("input_h5", type=Path)
    train.add_argument("input_json", type=Path)
    train.add_argument("--config", default="multi30k")
    train.add_argument("--every", type=int, default=8, help="time PyTorch on one batch in so many")
    train.set_defaults(race=race_training)
    translate = races.add_parser("translate")
    translate.add_argument("model", type=Path)
    translate.add_argument("file", type=Path)
    translate.add_argument("--beam_size", type=int, default=5)
    translate.add_argument("--rounds", type=int, default=3)
    translate.set_defaults(race=race_translation)
    options = parser.parse_args()
    restart_with_tuned_malloc()
    torch.set_flush_denormal(True)
    with tempfile.TemporaryDirectory() as folder:
        ratio = options.race(options, Path(folder))
    if ratio < options.least_ratio:
        raise SystemExit(f"FAILED: the ratio is {ratio:.2f}, under {options.least_ratio}.")


if __name__ == "__main__":
    main()
