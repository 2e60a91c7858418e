#!/usr/bin/env python3
"""Times SmolVLM in limn, in turn with transformers, PEFT and llama.cpp.

Every side decodes greedily, and reads one 512-pixel square of each picture. On a CPU, PyTorch
computes in bf16 if the processor has that, and else in fp32. The jobs are one photograph from the
start of the process; a decoded token; the tower's features; a folder, with limn's start-up but
without the peer's; and a LoRA step on four pictures with all their captions. With --gpuid only the
step is timed, against PyTorch compiled and in a CUDA graph. It prints the medians and the peak
memory. It needs torch, torchvision, transformers, peft and Pillow, and an idle machine. llama.cpp
joins in if llama-server is on PATH.
"""

import argparse
import csv
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lib import llama_peer
from lib.measure import LIMN, TUNED_MALLOC, Run, run

# Python may keep its compiled modules, or every import would compile them again.
PEER_ENVIRONMENT = {
    **TUNED_MALLOC,
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPATH": str(Path(__file__).resolve().parent),
}
PROMPT = "What is happening in this image? Answer in one short sentence."
LONG_PROMPT = "Describe this image in detail."
BATCH, PICTURES, TOKENS, STEP_PICTURES, SERVED_PICTURES = 8, 24, 200, 4, 7


class Timing(NamedTuple):
    seconds: float
    peak_gb: float


Timings = dict[str, Timing]


def after_warming_up(done: Run) -> Timing:
    """The first time is left out, unless there is only one."""
    results = done.results[1:] or done.results
    return Timing(statistics.median(each["seconds"] for each in results), done.peak_gb)


class Contest:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.limn, self.model, self.gpuid = options.limn, options.model, options.gpuid
        self.precision, self.export = f"--precision={options.precision}", folder / "gguf"
        listed = json.loads(options.input_json.read_text(encoding="utf-8"))
        images = (listed["images"] if isinstance(listed, dict) else listed)[:PICTURES]
        if len(images) < PICTURES:
            raise SystemExit(f"{options.input_json} has fewer than {PICTURES} images")
        self.files = [(options.images_root / image["file_path"]).resolve() for image in images]
        self.captions = folder / "captions.csv"
        with self.captions.open("w", newline="", encoding="utf-8") as file:
            pairs = zip(self.files, images[:STEP_PICTURES], strict=False)
            rows = [(name, text) for name, image in pairs for text in image["captions"]]
            csv.writer(file).writerows([("image", "caption"), *rows])
        h5_file, json_file = folder / "data.h5", folder / "data.json"
        outputs = [f"--output_h5={h5_file}", f"--output_json={json_file}"]
        run([self.limn, "prepro", "--captions", self.captions, "--num_val=0", *outputs])
        self.data = [f"--input_h5={h5_file}", f"--input_json={json_file}"]

    def ours(self, *words: object, prompt: str = PROMPT) -> Run:
        flags = ["--gpuid=-1", "--beam_size=1", "--json", "--model", self.model, "--prompt", prompt]
        return run([self.limn, "caption", self.precision, *flags, *words])

    def our_step(self, job: str, pictures: int) -> Timing:
        flags = ["--config=finetune", "--start_from", self.model, "--prompt", PROMPT, *self.data]
        flags += [f"--gpuid={self.gpuid}", f"--jobs={job}", f"--batch_size={pictures}", "--json"]
        done = run([self.limn, "bench", self.precision, *flags])
        found = done.results[0]["jobs"][job]
        if found["floor_ms"]:
            print(f"limn's {job} job is at {found['floor_ms'] / found['step_ms']:.0%} of the peak")
        return Timing(found["step_ms"] / 1000, done.peak_gb)

    def theirs(self, *words: object, prompt: str = PROMPT) -> Run:
        flags = ["--model", self.model, "--prompt", prompt]
        return run([sys.executable, "-m", "lib.smolvlm_peer", *words, *flags], PEER_ENVIRONMENT)

    def one_photograph(self) -> Timings:
        runs = {
            "limn": self.ours(self.files[0]),
            "transformers": self.theirs("caption", self.files[0]),
        }
        return {name: Timing(done.seconds, done.peak_gb) for name, done in runs.items()}

    def token(self) -> Timings:
        file = self.files[0]
        short = self.ours(file, "--max_length=2", prompt=LONG_PROMPT)
        long = self.ours(file, f"--max_length={TOKENS}", "--n_best=1", prompt=LONG_PROMPT)
        tokens = len(long.results[0]["n_best"][0]["words"])
        theirs = self.theirs("token", file, f"--count={tokens}", prompt=LONG_PROMPT)
        ours = Timing((long.seconds - short.seconds) / (tokens - 2), long.peak_gb)
        return {"limn": ours, "transformers": after_warming_up(theirs)}

    def tower(self) -> Timings:
        timings = {"limn": self.our_step("features", 1)}
        for name, job in (("PyTorch", "tower"), ("PyTorch, compiled", "compiled")):
            timings[name] = after_warming_up(self.theirs(job, self.files[0], "--count=5"))
        return timings

    def folder(self) -> Timings:
        ours = self.ours(*self.files, f"--batch_size={BATCH}")
        theirs = self.theirs("caption", *self.files, f"--count={BATCH}")
        pairs = zip(ours.results, theirs.results, strict=True)
        print(f"{sum(a['caption'] == b['caption'] for a, b in pairs)} of {PICTURES} captions equal")
        warm = (theirs.arrivals[-1] - theirs.arrivals[BATCH - 1]) / (PICTURES - BATCH)
        timings = {
            "limn": Timing(ours.seconds / PICTURES, ours.peak_gb),
            "transformers": Timing(warm, theirs.peak_gb),
        }
        if shutil.which("llama-server"):
            flags = llama_peer.export_at_q8(self.limn, self.model, self.export)
            served = llama_peer.time_pictures(flags, self.files[:SERVED_PICTURES], PROMPT)
            timings["llama.cpp"] = Timing(*served)
        return timings

    def step(self) -> Timings:
        timings = {"limn": self.our_step("cached", STEP_PICTURES)}
        peers = [
            ("PyTorch, prefix shared", "shared", 5),
            ("PEFT, features cached", "repeated", 3),
            ("PEFT, from pixels", "pixels", 1),
        ]
        device = "cpu"
        if self.gpuid >= 0:
            peers, device = [("PyTorch, compiled and graphed", "graphed", 50)], f"cuda:{self.gpuid}"
        for name, job, steps in peers:
            done = self.theirs(job, self.captions, f"--count={steps}", f"--device={device}")
            timings[name] = after_warming_up(done)
        return timings


JOBS: dict[str, Callable[[Contest], Timings]] = {
    job.__name__: job
    for job in (Contest.one_photograph, Contest.token, Contest.tower, Contest.folder, Contest.step)
}


def report(job: str, rounds: list[Timings]) -> float:
    """Returns limn's ratio to its fastest peer."""
    medians = {side: statistics.median(each[side].seconds for each in rounds) for side in rounds[0]}
    for side, seconds in medians.items():
        ratio = "" if side == "limn" else f", {seconds / medians['limn']:.2f} times limn's"
        memory = max(each[side].peak_gb for each in rounds)
        print(f"{job}: {side} {seconds:.4g} s{ratio}, in {memory:.2f} GB", flush=True)
    ours = medians.pop("limn")
    return min(medians.values()) / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input_json", type=Path, help="prepared data, or synth's captions")
    parser.add_argument("images_root", type=Path)
    parser.add_argument("--limn", type=Path, default=LIMN)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--precision", help="limn's (default: int8 on a CPU, and else auto)")
    parser.add_argument("--gpuid", type=int, default=-1)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--least_ratio", type=float, default=0, help="the target for each job")
    options = parser.parse_args()
    options.precision = options.precision or ("int8" if options.gpuid < 0 else "auto")
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(options, Path(folder))
        ratios = [
            report(job, [JOBS[job](contest) for _ in range(options.rounds)])
            for job in (options.jobs if options.gpuid < 0 else ["step"])
        ]
    if min(ratios) < options.least_ratio:
        raise SystemExit(f"FAILED: a ratio is {min(ratios):.2f}, under {options.least_ratio}.")


if __name__ == "__main__":
    main()
