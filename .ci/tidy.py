#!/usr/bin/env python3
"""Runs clang-tidy on the named sources, with the commands of a configured build folder.

Most of clang-tidy's time goes on parsing headers, so the sources that share a folder and a command
are checked as one unit. They are joined into one file and not included, since the static analyser
and several checks look only at the main file.
"""

import argparse
import bisect
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
# Highway compiles such a source once for each instruction set, so it cannot share a unit.
INCLUDES_ITSELF = "hwy/foreach_target.h"

Flags = tuple[str, ...]


class Unit(NamedTuple):
    flags: Flags
    sources: list[Path]


def read_flags(build: Path) -> dict[Path, Flags]:
    """The compiler's flags for each source, whether or not the build is a unity build."""
    found: dict[Path, Flags] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *words = shlex.split(entry["command"])
        # clang cannot follow nvcc's commands. The kernels are reached through the emulated module.
        if Path(compiler).name == "nvcc":
            continue
        file = Path(entry["file"])
        is_unity = file.parent.name == "Unity"
        for source in re.findall(r'#include "(.*)"', file.read_text()) if is_unity else [file]:
            found.setdefault(Path(source), tuple(words[: words.index("-o")]))
    return found


def join_into_units(sources: Sequence[Path], flags: dict[Path, Flags]) -> list[Unit]:
    """The largest come first, so that the cores finish together."""
    groups = defaultdict(list)
    for source in sources:
        is_alone = INCLUDES_ITSELF in source.read_text()
        groups[flags[source], source if is_alone else source.parent].append(source)
    units = [Unit(key[0], group) for key, group in groups.items()]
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

    folder = unit.sources[0].parent
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    if folder.is_relative_to(ROOT / "tests"):
        # Following every path through GoogleTest's macros takes minutes a file.
        options.append("--checks=-clang-analyzer-*")
    flags = [
        *(*unit.flags, f"-iquote{folder}", "-Wno-error", "-Wno-unknown-warning-option"),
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

    flags = {source.resolve(): words for source, words in read_flags(options.build).items()}
    sources = [source.resolve() for source in options.sources]
    if unbuilt := [str(source) for source in sources if source not in flags]:
        sys.exit(f"{options.build} does not build these, so they cannot be checked: {unbuilt}")
    units = join_into_units(sources, flags)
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
