"""Runs a command, and tells how long it took and how much memory it held."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

LIMN = Path(__file__).resolve().parents[2] / "build/limn"

# PyTorch's CPU steps are a fifth faster when glibc's malloc keeps its memory, on huge pages.
TUNED_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=17179869184"
}


class Run(NamedTuple):
    seconds: float
    peak_gb: float  # Resident, with the pages of mapped files.
    results: list[dict[str, Any]]  # Its lines of JSON,
    arrivals: list[float]  # and when each came.
    cpu_seconds: float


def run(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Run:
    words = [str(word) for word in command]
    results, arrivals = [], []
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        child = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=log, env={**os.environ, **(environment or {})}
        )
        for line in child.stdout or ():
            if line.startswith(b"{"):
                arrivals.append(time.perf_counter() - began)
                results.append(json.loads(line))
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            log.seek(0)
            raise SystemExit(f"{log.read()}{' '.join(words)} failed with status {child.returncode}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Run(seconds, usage.ru_maxrss * 1024 / 1e9, results, arrivals, cpu_seconds)


def checkpoint_metadata(checkpoint: Path) -> dict[str, Any]:
    with checkpoint.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return dict(json.loads(header["__metadata__"]["limn"]))


def restart_with_tuned_malloc() -> None:
    """For a script that times PyTorch in its own process. glibc reads this only at the start."""
    if "GLIBC_TUNABLES" not in os.environ:
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **TUNED_MALLOC})
