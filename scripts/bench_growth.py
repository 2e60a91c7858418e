#!/usr/bin/env python3
"""Shows how `limn train` on the CPU grows with its data: a tenth of COCO, COCO, and beyond.

The pixels are a hole in a sparse file, so $TMPDIR must allow those and have 1 GB free. The
CNN is a narrow random one, so that it hides little of the loader's cost. It needs h5py and Pillow.
What grows in memory is the labels, by about 50 bytes a caption, and each image's name.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from lib.made_up_data import write_pair
from lib.measure import LIMN, run

IMAGES, CAPTIONS = 123_287, 616_767
SIZES = (
    (IMAGES // 10, CAPTIONS // 10),
    (IMAGES, CAPTIONS),
    (IMAGES, 10 * CAPTIONS),
    (10 * IMAGES, 10 * CAPTIONS),
)
BATCH = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default=LIMN, help="the program")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    def train(data: list[str], steps: int) -> tuple[float, float, float]:
        with tempfile.TemporaryDirectory() as output:
            flags = ["--cnn_model=random", "--cnn_width=0.125", f"--checkpoint_path={output}"]
            command = [options.limn, "train", "--gpuid=-1", "--json", f"--max_iters={steps}"]
            done = run([*command, *flags, *data])
        return done.seconds, BATCH / done.results[0]["images_per_s"], done.peak_gb

    print(f"{'images':>10}{'captions':>11}{'one-step run, s':>17}{'a step, s':>11}{'peak, GB':>10}")
    for images, captions in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            data = write_pair(Path(folder), images, captions, drawn_images=1)
            shortest = statistics.median(train(data, 1)[0] for _ in range(options.rounds))
            _, steps, peaks = zip(*(train(data, 12) for _ in range(options.rounds)), strict=True)
        figures = f"{shortest:>17.2f}{statistics.median(steps):>11.3f}{max(peaks):>10.2f}"
        print(f"{images:>10,}{captions:>11,}{figures}", flush=True)


if __name__ == "__main__":
    main()
