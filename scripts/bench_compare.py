#!/usr/bin/env python3
"""Runs `limn bench` and scripts/bench_pytorch.py in turn, and prints their speeds and ratios.

Flags that it does not know go to both, --config among them. PyTorch's figure is the faster of eager
and compiled, and is in brackets if only one of the two was timed. Each PyTorch job gets a process
and a share of --time_limit. The script fails if a job does not finish, if the two models differ in
their numbers of parameters, or if a job misses --least_ratio.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).resolve().parent
PEER_JOBS = ("features", "cached", "frozen", "finetune")
OPS_SHOWN = 6

Result = dict[str, Any]


def time_pytorch(flags: list[str], seconds: float, results: list[Result]) -> str:
    """Adds whatever it measures before it ends or runs out of time. Returns what went wrong."""
    command = [sys.executable, str(SCRIPTS / "bench_pytorch.py"), *flags]
    with tempfile.TemporaryFile("w+") as output:
        try:
            status = subprocess.run(command, stdout=output, timeout=seconds).returncode
            trouble = f"FAILED with status {status}" if status != 0 else ""
        except subprocess.TimeoutExpired:
            trouble = f"FAILED to end in {seconds:.0f} s; raise --time_limit, or name fewer --jobs"
        output.seek(0)
        results += [json.loads(line) for line in output if line.startswith("{")]
    return trouble


def race(jobs: list[str], flags: list[str], deadline: float, results: list[Result]) -> list[str]:
    """Each job has a process, so that a slow compilation or a failed capture costs only its own."""
    troubles = []
    for variant in ([], ["--compile"]):
        for done, job in enumerate(jobs):
            share = max(deadline - time.monotonic(), 0) / (len(jobs) - done)
            if trouble := time_pytorch([*flags, f"--jobs={job}", *variant], share, results):
                troubles.append(f"{'Compiled' if variant else 'Eager'} PyTorch's {job} {trouble}.")
    return troubles


def compare_models(limn: Result, peer: list[Result]) -> list[str]:
    """A ratio means nothing unless both timed the same model."""
    return [
        f"FAILED: PyTorch's model has {peer[0][key]} {key}, and limn's {limn['model'][key]}."
        for key in ("cnn_parameters", "lm_parameters")
        if peer and peer[0][key] != limn["model"][key]
    ]


def missed_targets(limn: Result, peer: list[Result], least: float) -> list[str]:
    """Each job is held to the fastest of PyTorch's ways to run it."""
    misses = []
    for name, job in limn["jobs"].items():
        rates = [result["images_per_s"] for result in peer if result["job"] == name]
        if rates and (ratio := job["images_per_s"] / max(rates)) < least:
            misses.append(f"FAILED: {name} is {ratio:.2f} times as fast, and should be {least}.")
    return misses


def peer_columns(ours: float, rates: list[float]) -> str:
    if not rates:
        return f"{'-':>14}{'-':>9}"
    figures = (f"{max(rates):.1f}", f"{ours / max(rates):.2f}x")
    rate, ratio = figures if len(rates) > 1 else (f"({figure})" for figure in figures)
    return f"{rate:>14}{ratio:>9}"


def print_speeds(limn: Result, peer: list[Result]) -> None:
    version = f"PyTorch {peer[0]['torch']}" if peer else "no PyTorch"
    print(f"{limn['device']} in {limn['precision']}, batch {limn['batch_size']}; {version}")
    if limn["model"]:
        print(f"{limn['model']['encoder']} into {limn['model']['decoder']}")
    print(f"{'images/s':<14}{'limn':>10}{'PyTorch':>14}{'ratio':>9}{'with graphs':>14}{'ratio':>9}")
    for name, job in limn["jobs"].items():
        line = f"{name:<14}{job['images_per_s']:>10.1f}"
        for graphs in (False, True):
            rates = [r["images_per_s"] for r in peer if (r["job"], r["graphs"]) == (name, graphs)]
            line += peer_columns(job["images_per_s"], rates)
        if job["floor_ms"]:
            line += f"   {job['floor_ms'] / job['step_ms']:.0%} of the peak rate"
        print(line)
    theirs = f", PyTorch {min(result['peak_gb'] for result in peer):.2f} GB or more" if peer else ""
    print(f"Peak memory on the host: limn {limn['peak_gb']:.2f} GB{theirs}")


def print_ops(limn: Result) -> None:
    for name, job in limn["jobs"].items():
        totals: dict[str, float] = {}
        for entry in job["ops"]:
            op = entry["op"].partition("(")[0]
            totals[op] = totals.get(op, 0) + entry["ms"]
        costliest = sorted(totals.items(), key=lambda item: -item[1])[:OPS_SHOWN]
        if costliest:
            print(f"{name}, ms by op: " + ", ".join(f"{op} {ms:.3f}" for op, ms in costliest))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--limn", default=str(SCRIPTS.parent / "build/limn"), help="the program")
    parser.add_argument("--limn_flag", action="append", default=[], help="a flag for it alone")
    parser.add_argument("--gpuid", type=int, default=0)
    parser.add_argument("--jobs", help="as for limn bench")
    parser.add_argument("--time_limit", type=float, default=3600, help="seconds in all")
    parser.add_argument("--least_ratio", type=float, default=0, help="the target for each job")
    parser.add_argument("--save", type=Path, help="a file for every figure, as JSON")
    options, shared = parser.parse_known_args()
    deadline = time.monotonic() + options.time_limit

    command = [options.limn, "bench", "--json", "--by_op", f"--gpuid={options.gpuid}"]
    command += [f"--jobs={options.jobs}"] if options.jobs else []
    ours = subprocess.run([*command, *shared, *options.limn_flag], stdout=subprocess.PIPE)
    if ours.returncode != 0:
        return ours.returncode
    limn = json.loads(ours.stdout)
    limn["peak_gb"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9

    on_card = limn["device"].startswith("cuda") and "emulated" not in limn["device"]
    jobs = [job for job in PEER_JOBS if job in limn["jobs"]]
    flags = [*shared, f"--device=cuda:{options.gpuid}" if on_card else "--device=cpu"]
    peer: list[Result] = []
    troubles = race(jobs, flags, deadline, peer) + compare_models(limn, peer)
    troubles += missed_targets(limn, peer, options.least_ratio)

    print_speeds(limn, peer)
    print_ops(limn)
    for trouble in troubles:
        print(trouble)
    if options.save:
        options.save.write_text(json.dumps({"limn": limn, "pytorch": peer}, indent=1))
    return 1 if troubles else 0


if __name__ == "__main__":
    sys.exit(main())
