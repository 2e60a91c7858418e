#!/usr/bin/env python3
"""Times `limn train` on the CPU as two ranks of one thread, in turn with one process of two.

The model is NeuralTalk2's, with random weights. It needs Open MPI, h5py and Pillow.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from lib.made_up_data import write_pair
from lib.measure import LIMN, run

IMAGES, BATCH = 48, 16
JOBS = {
    "cached": ["--max_iters=22", "--feature_cache={folder}/features"],
    "frozen": ["--max_iters=6"],
    "finetune": ["--max_iters=4", "--finetune_cnn_after=0"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default=LIMN, help="the program")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    def step_seconds(launcher: list[str], flags: list[str]) -> float:
        with tempfile.TemporaryDirectory() as output:
            train = [options.limn, "train", "--gpuid=-1", "--cnn_model=random", "--json"]
            done = run(
                [*launcher, *train, "--val_images_use=0", f"--checkpoint_path={output}", *flags]
            )
        return BATCH / float(done.results[0]["images_per_s"])

    print(f"{'job':<10}{'1 x 2 threads, s':>18}{'2 x 1 thread, s':>18}{'speed':>8}")
    with tempfile.TemporaryDirectory() as folder:
        data = write_pair(Path(folder), IMAGES, 5 * IMAGES, drawn_images=IMAGES)
        for job, own in JOBS.items():
            flags = data + [flag.format(folder=folder) for flag in own]
            pairs = [
                (
                    step_seconds([], [*flags, "--threads=2"]),
                    step_seconds(["mpirun", "-n", "2", "--oversubscribe"], [*flags, "--threads=1"]),
                )
                for _ in range(options.rounds)
            ]
            one, two = (statistics.median(column) for column in zip(*pairs, strict=True))
            ratio = statistics.median(first / second for first, second in pairs)
            print(f"{job:<10}{one:>18.3f}{two:>18.3f}{ratio:>8.2f}", flush=True)


if __name__ == "__main__":
    main()
