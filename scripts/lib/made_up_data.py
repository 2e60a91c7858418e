"""Data of COCO's shapes for the benchmarks, in NeuralTalk2's format."""

import json
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

WORDS = 9567
MAX_LENGTH = 16
SIDE = 256
VAL_IMAGES = 16
ROWS_AT_ONCE = 100_000


def write_photographs(folder: Path, count: int) -> None:
    """Blurred noise, of a COCO image's size in pixels and about its size in bytes."""
    folder.mkdir()
    random = np.random.default_rng(123)
    for index in range(count):
        small = Image.fromarray(random.integers(256, size=(120, 160, 3), dtype=np.uint8))
        small.resize((640, 480)).save(folder / f"{index:03}.jpg", quality=85)


def write_pair(folder: Path, images: int, captions: int, drawn_images: int) -> list[str]:
    """Returns the flags that name it. Images past `drawn_images` are a hole in the file."""
    random = np.random.default_rng(123)
    with h5py.File(folder / "data.h5", "w") as file:
        labels = file.create_dataset("labels", (captions, MAX_LENGTH), np.uint32)
        for first in range(0, captions, ROWS_AT_ONCE):
            # The lengths and frequencies of limn bench and of bench_pytorch.py.
            shape = (min(ROWS_AT_ONCE, captions - first), MAX_LENGTH)
            lengths = random.normal(10.5, 2.5, (shape[0], 1)).round().clip(1, MAX_LENGTH)
            words = ((WORDS + 1) ** random.random(shape)).astype(np.uint32)
            labels[first : first + shape[0]] = words * (np.arange(MAX_LENGTH) < lengths)
        bounds = np.arange(images + 1, dtype=np.int64) * captions // images
        file["label_start_ix"] = (bounds[:-1] + 1).astype(np.uint32)
        file["label_end_ix"] = bounds[1:].astype(np.uint32)
        pixels = file.create_dataset("images", (images, 3, SIDE, SIDE), np.uint8)
        for image in range(drawn_images):
            pixels[image] = random.integers(256, size=pixels.shape[1:], dtype=np.uint8)

    with (folder / "data.json").open("w") as text:
        vocabulary = json.dumps({index: f"w{index}" for index in range(1, WORDS + 1)})
        text.write(f'{{"ix_to_word": {vocabulary}, "images": [')
        for image in range(images):
            split = "val" if image < VAL_IMAGES else "train"
            entry = {"split": split, "id": image, "file_path": f"train2014/COCO_{image:012}.jpg"}
            text.write((", " if image else "") + json.dumps(entry))
        text.write("]}")
    return [f"--input_h5={folder / 'data.h5'}", f"--input_json={folder / 'data.json'}"]
