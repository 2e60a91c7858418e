#!/usr/bin/env python3
"""Times `limn prepro` in turn with a one-process Pillow and h5py script that does the same.

The script decodes, turns upright, resizes and stores, and leaves out the captions' words and the
wait for the disk. It needs Pillow and h5py, and an idle machine.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from lib.made_up_data import SIDE, write_photographs
from lib.measure import LIMN, run
from PIL import Image, ImageOps


def time_pillow(files: list[Path], output: Path) -> float:
    began = time.perf_counter()
    with h5py.File(output, "w") as data:
        images = data.create_dataset("images", (len(files), 3, SIDE, SIDE), np.uint8)
        for row, file in enumerate(files):
            image = Image.open(file)
            ImageOps.exif_transpose(image, in_place=True)
            rgb = image if image.mode == "RGB" else image.convert("RGB")
            pixels = np.asarray(rgb.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
            images[row] = pixels.transpose(2, 0, 1)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default=LIMN, help="the program")
    parser.add_argument("--images", type=Path, help="a folder of JPEGs (default: 1,000 made up)")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not options.images:
            write_photographs(folder / "photographs", 1000)
        files = sorted((options.images or folder / "photographs").resolve().glob("*.jpg"))
        captions = [f"A dog runs across the grass, after ball {number}." for number in range(5)]
        records = [{"file_path": str(file), "captions": captions} for file in files]
        (folder / "captions.json").write_text(json.dumps(records))
        command = [options.limn, "prepro", f"--captions={folder / 'captions.json'}", "--num_val=0"]
        command += [f"--output_h5={folder / 'a.h5'}", f"--output_json={folder / 'a.json'}"]
        rounds = []
        for _ in range(options.rounds):
            theirs = time_pillow(files, folder / "a.h5")
            (folder / "a.h5").unlink()
            rounds.append((run(command).seconds, theirs))
            (folder / "a.h5").unlink()
    ours, theirs = (len(files) / statistics.median(times) for times in zip(*rounds, strict=True))
    ratios = sorted(their / our for our, their in rounds)
    print(f"images a second: limn {ours:.0f}, Pillow and h5py {theirs:.0f}")
    print(f"ratio {statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
