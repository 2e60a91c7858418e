#!/usr/bin/env python3
"""Runs clang-tidy on the named sources, with the commands of a configured build folder.

Most of clang-tidy's time goes on parsing headers, so the sources that the build compiles as one
unit are checked as one too. They are joined into one file and not included, since the static
analyser and several checks look only at the main file.
"""

import argparse
import bisect
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]

Flags = tuple[str, ...]


class Unit(NamedTuple):
    flags: Flags
    sources: list[Path]


def read_units(build: Path) -> list[Unit]:
    """Each source is in one unit. The largest come first, so that the cores finish together."""
    units = []
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *words = shlex.split(entry["command"])
        # clang cannot follow nvcc's commands. The kernels are reached through the emulated module.
        if Path(compiler).name == "nvcc":
            continue
        file = Path(entry["file"])
        is_unity = file.parent.name == "Unity"
        names = re.findall(r'#include "(.*)"', file.read_text()) if is_unity else [file]
        sources = [source for name in names if (source := Path(name).resolve()) not in seen]
        seen.update(sources)
        units.append(Unit(tuple(words[: words.index("-o")]), sources))
    return sorted(units, key=lambda unit: -sum(file.stat().st_size for file in unit.sources))


def check(unit: Unit, file: Path, clang_tidy: str, gcc_headers: str) -> bool:
    """Writes the unit to `file`, and prints the findings at their places in the sources."""
    texts = [source.read_text() + "\n" for source in unit.sources]
    file.write_text("".join(texts))
    first_lines = [1]
    for text in texts:
        first_lines.append(first_lines[-1] + text.count("\n"))

    def place_in_source(match: re.Match[str]) -> str:
        line = int(match[1])
        index = min(bisect.bisect_right(first_lines, line), len(texts)) - 1
        return f"{unit.sources[index]}:{line - first_lines[index] + 1}"

    folders = sorted({source.parent for source in unit.sources})
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    if folders[0].is_relative_to(ROOT / "tests"):
        # Following every path through GoogleTest's macros takes minutes a file.
        options.append("--checks=-clang-analyzer-*")
    flags = [
        *(*unit.flags, "-Wno-error", "-Wno-unknown-warning-option"),
        *(f"-iquote{folder}" for folder in folders),
        # The analyser follows the paths through our own functions, and not through the library's.
        *("-Xclang", "-analyzer-config", "-Xclang", "c++-stdlib-inlining=false,max-nodes=30000"),
        "-DHWY_COMPILE_ONLY_STATIC",  # One of Highway's instruction sets is enough.
        f"-idirafter{gcc_headers}",  # clang-tidy comes without omp.h.
    ]
    done = subprocess.run(
        [clang_tidy, *options, file, "--", *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        print(re.sub(re.escape(str(file)) + r":(\d+)", place_in_source, done.stdout), flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clang_tidy", help="the program")
    parser.add_argument("build", type=Path, help="a build folder that has the tests and CUDA")
    parser.add_argument("sources", type=Path, nargs="+")
    options = parser.parse_args()

    wanted = {source.resolve() for source in options.sources}
    built = read_units(options.build)
    if unbuilt := sorted(map(str, wanted.difference(*(unit.sources for unit in built)))):
        sys.exit(f"{options.build} does not build these, so they cannot be checked: {unbuilt}")
    units = [unit for unit in built if wanted.intersection(unit.sources)]
    folder = options.build / "tidy"
    folder.mkdir(exist_ok=True)
    gcc_headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()

    def check_unit(index: int) -> bool:
        return check(units[index], folder / f"unit_{index}.cpp", options.clang_tidy, gcc_headers)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(check_unit, range(len(units))))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
