#!/usr/bin/env python3
"""Times whole `limn train` and `limn caption` commands on the CPU in turn with PyTorch's.

Each job runs in a process of its own, at NeuralTalk2's defaults. The first round tries each of
PyTorch's kinds of convolution, and the others use the fastest. It prints the medians and the peak
memory. It needs torch, safetensors, h5py and Pillow, 5 GB under $TMPDIR, and an idle machine.
Use PyTorch 2.13, because 2.16 has no NNPACK. With --compile, torch.compile wins the frozen step.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from lib.made_up_data import write_pair, write_photographs
from lib.measure import LIMN, TUNED_MALLOC, Run, run

SCRIPTS = Path(__file__).resolve().parent
BATCH = 16
IMAGES = 8 * BATCH
# Both programs leave their first two steps out.
WARM_UP = 2
TIMED_STEPS = {"frozen": 6, "finetune": 3, "cached": 24, "folder": 4}
# Python may keep its compiled modules, or every import would compile them again.
PEER_ENVIRONMENT = {**TUNED_MALLOC, "PYTHONDONTWRITEBYTECODE": ""}
JOBS = (*TIMED_STEPS, "one_image")
PEER_FACTS = """import json, torch, safetensors, PIL.Image
nnpack = torch.backends.nnpack.is_available()
print(json.dumps({"version": torch.__version__, "nnpack": nnpack}))"""


class Timing(NamedTuple):
    seconds: float  # Of a batch; for one image, of the whole process.
    peak_gb: float
    captions: tuple[str, ...] = ()


def time_captions(job: str, done: Run) -> Timing:
    steady = done.arrivals[WARM_UP * BATCH - 1 :]
    seconds = (steady[-1] - steady[0]) / TIMED_STEPS[job] if job == "folder" else done.seconds
    return Timing(seconds, done.peak_gb, tuple(result["caption"] for result in done.results))


class Contest:
    def __init__(self, limn: Path, cnn_model: str, folder: Path) -> None:
        data = write_pair(folder, IMAGES, 5 * IMAGES, IMAGES)
        self.limn, self.folder = limn, folder
        self.train = [limn, "train", "--gpuid=-1", "--json", *data, f"--cnn_model={cnn_model}"]
        self.train.append("--save_checkpoint_every=1000")
        self.cache = f"--feature_cache={folder / 'features'}"
        # This fills the cache. Its model never ends a caption early, which is the worst case.
        run([*self.train, self.cache, f"--checkpoint_path={folder}", "--max_iters=1"])
        write_photographs(folder / "photographs", (WARM_UP + TIMED_STEPS["folder"]) * BATCH)

    def caption_flags(self, job: str) -> list[object]:
        path = self.folder / ("photographs" if job == "folder" else "photographs/000.jpg")
        return [f"--model={self.folder / 'model_id.safetensors'}", "--beam_size=3", path]

    def time_limn(self, job: str) -> Timing:
        if job in ("folder", "one_image"):
            command = [self.limn, "caption", "--gpuid=-1", "--json", *self.caption_flags(job)]
            return time_captions(job, run(command))
        flags = {"frozen": [], "finetune": ["--finetune_cnn_after=0"], "cached": [self.cache]}[job]
        with tempfile.TemporaryDirectory(dir=self.folder) as output:
            length = f"--max_iters={WARM_UP + TIMED_STEPS[job]}"
            done = run([*self.train, *flags, length, f"--checkpoint_path={output}"])
        return Timing(BATCH / done.results[0]["images_per_s"], done.peak_gb)

    def time_pytorch(self, job: str, variant: str) -> Timing:
        if job in ("folder", "one_image"):
            command = [sys.executable, SCRIPTS / "caption_pytorch.py", *self.caption_flags(job)]
            return time_captions(job, run([*command, variant], PEER_ENVIRONMENT))
        command = [sys.executable, SCRIPTS / "bench_pytorch.py", "--device=cpu", f"--jobs={job}"]
        done = run([*command, "--seconds=7", variant], PEER_ENVIRONMENT)
        return Timing(BATCH / done.results[0]["images_per_s"], done.peak_gb)


def compare(contest: Contest, job: str, variants: list[str], rounds: int) -> str:
    ours, theirs = [], []
    for _ in range(rounds):
        tried = {variant: contest.time_pytorch(job, variant) for variant in variants}
        variants = [min((timing.seconds, variant) for variant, timing in tried.items())[1]]
        theirs.append(tried[variants[0]])
        ours.append(contest.time_limn(job))
        times = [f"{variant} {timing.seconds:.3f} s" for variant, timing in tried.items()]
        print(f"{job}: limn {ours[-1].seconds:.3f} s,", ", ".join(times), file=sys.stderr)

    ratios = [their.seconds / our.seconds for our, their in zip(ours, theirs, strict=True)]
    line = f"{job:<10}"
    for timings in (ours, theirs):
        line += f"{statistics.median(timing.seconds for timing in timings):>10.3f}"
        line += f"{max(timing.peak_gb for timing in timings):>7.2f}"
    line += f"{statistics.median(ratios):>7.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    line += f"  {variants[0]}"
    if ours[0].captions:
        same = sum(a == b for a, b in zip(ours[0].captions, theirs[0].captions, strict=True))
        line += f"; {same} of {len(ours[0].captions)} captions agree"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default=LIMN, help="the program")
    parser.add_argument("--cnn_model", default="timm/vgg16.tv_in1k", help="VGG-16's weights")
    parser.add_argument("--jobs", default=",".join(JOBS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="try torch.compile in training too")
    options = parser.parse_args()
    jobs = options.jobs.split(",")
    if not set(jobs) <= set(JOBS) or options.rounds < 1:
        parser.error(f"--jobs takes some of {', '.join(JOBS)}, and --rounds is 1 or more")

    peer = run([sys.executable, "-c", PEER_FACTS], PEER_ENVIRONMENT).results[0]
    machine = run([options.limn, "bench", "--gpuid=-1", "--json", "--jobs=loader", "--seconds=0"])
    print(f"{machine.results[0]['peak']['processor']}; PyTorch {peer['version']}")
    if not peer["nnpack"]:
        print("This PyTorch has no NNPACK, so it is not PyTorch's best. Version 2.13 has it.")
    print(f"{'':<10}{'limn, s':>10}{'GB':>7}{'PyTorch':>10}{'GB':>7}{'ratio':>8}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(options.limn, options.cnn_model, Path(folder))
        for job in jobs:
            variants = ["--convolutions=channels_last"]
            variants += ["--convolutions=nnpack"] * (peer["nnpack"] and job != "cached")
            variants += ["--compile"] * (options.compile and job not in ("folder", "one_image"))
            print(compare(contest, job, variants, options.rounds), flush=True)


if __name__ == "__main__":
    main()
