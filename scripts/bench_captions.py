#!/usr/bin/env python3
"""Shows what `limn prepro` costs for many rows of captions, and that it grows in step with them.

Each image has five rows of eleven words. The pictures are links to a few tiny ones, so that the
captions are what is measured. It needs no Python package. On two Zen 5 cores, 100,000 rows of CSV
took 1.8 CPU seconds, and a million took 17. JSON needed no more memory than CSV.
"""

import argparse
import csv
import json
import os
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lib.measure import LIMN, run

ROWS_AN_IMAGE = 5
PICTURES = 64
WORDS = [f"w{number}" for number in range(10_000)]


def write_pictures(folder: Path, count: int) -> None:
    folder.mkdir()
    for number in range(count):
        file = folder / f"{number}.pgm"
        if number < PICTURES:
            file.write_bytes(b"P5 1 1 255\n" + bytes([number]))
        else:
            os.link(folder / f"{number % PICTURES}.pgm", file)


def made_up_rows(count: int) -> Iterator[dict[str, str]]:
    generator = random.Random(0)
    for row in range(count):
        caption = " ".join(generator.choices(WORDS, k=11)).capitalize() + "."
        yield {"image": f"{row // ROWS_AN_IMAGE}.pgm", "caption": caption}


def write_captions(file: Path, count: int) -> None:
    """Streams them, since a child's peak memory starts from its parent's."""
    with file.open("w", newline="") as out:
        if file.suffix == ".csv":
            writer = csv.DictWriter(out, ["image", "caption"])
            writer.writeheader()
            writer.writerows(made_up_rows(count))
        elif file.suffix == ".jsonl":
            out.writelines(json.dumps(row) + "\n" for row in made_up_rows(count))
        else:
            rows = enumerate(made_up_rows(count))
            out.writelines(("," if number else "[") + json.dumps(row) for number, row in rows)
            out.write("]")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default=LIMN, help="the program")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    print(f"{'layout':<8}{'rows':>11}{'CPU s':>8}{'peak, MB':>10}{'microseconds a row':>20}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_pictures(folder / "pictures", max(options.rows) // ROWS_AN_IMAGE + 1)
        command = [options.limn, "prepro", f"--images_root={folder / 'pictures'}", "--image_size=8"]
        command += [f"--output_h5={folder / 'a.h5'}", f"--output_json={folder / 'a.json'}"]
        for layout in ("csv", "jsonl", "json"):
            for rows in options.rows:
                captions = folder / f"captions.{layout}"
                write_captions(captions, rows)
                done = run([*command, "--num_val=0", f"--captions={captions}"])
                figures = f"{done.cpu_seconds:>8.1f}{done.peak_gb * 1000:>10.0f}"
                print(f"{layout:<8}{rows:>11,}{figures}{done.cpu_seconds / rows * 1e6:>20.1f}")
                for output in folder.glob("a.*"):
                    output.unlink()


if __name__ == "__main__":
    main()
