#!/usr/bin/env python3
"""Times SmolVLM on the CPU in limn, in turn with transformers and PEFT.

Both sides compute in fp32, decode greedily, and read one 512-pixel square of each picture. The
jobs are one photograph from the start of the process; a decoded token; a folder, after its first
batch; and a LoRA step on four pictures with all their captions. It prints the medians, and how many
of the folder's captions are equal. It needs torch, torchvision, transformers, peft and Pillow, and
an idle machine.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from lib.measure import LIMN, TUNED_MALLOC, Run, run

PEER = Path(__file__).resolve().parent / "lib/smolvlm_peer.py"
# Python may keep its compiled modules, or every import would compile them again.
PEER_ENVIRONMENT = {**TUNED_MALLOC, "PYTHONDONTWRITEBYTECODE": ""}
PROMPT = "What is happening in this image? Answer in one short sentence."
LONG_PROMPT = "Describe this image in detail."
BATCH, PICTURES, TOKENS, STEP_PICTURES = 8, 24, 200, 4
Times = dict[str, float]


class Contest:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.limn, self.model = options.limn, options.model
        images = json.loads(options.input_json.read_text(encoding="utf-8"))["images"][:PICTURES]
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
        return run([self.limn, "caption", *flags, *words])

    def theirs(self, *words: object, prompt: str = PROMPT) -> Run:
        flags = ["--model", self.model, "--prompt", prompt]
        return run([sys.executable, PEER, *words, *flags], PEER_ENVIRONMENT)

    def one_photograph(self) -> Times:
        ours, theirs = self.ours(self.files[0]), self.theirs("caption", self.files[0])
        return {"limn": ours.seconds, "transformers": theirs.seconds}

    def token(self) -> Times:
        file = self.files[0]
        short = self.ours(file, "--max_length=1", prompt=LONG_PROMPT)
        long = self.ours(file, f"--max_length={TOKENS}", "--n_best=1", prompt=LONG_PROMPT)
        tokens = len(long.results[0]["n_best"][0]["words"])
        theirs = self.theirs("token", file, f"--count={tokens}", prompt=LONG_PROMPT)
        ours = (long.seconds - short.seconds) / (tokens - 1)
        return {"limn": ours, "transformers": theirs.results[0]["seconds"]}

    def folder(self) -> Times:
        ours = self.ours(*self.files, f"--batch_size={BATCH}")
        theirs = self.theirs("caption", *self.files, f"--count={BATCH}")
        pairs = zip(ours.results, theirs.results, strict=True)
        print(f"{sum(a['caption'] == b['caption'] for a, b in pairs)} of {PICTURES} captions equal")
        return {
            name: (done.arrivals[-1] - done.arrivals[BATCH - 1]) / (PICTURES - BATCH)
            for name, done in {"limn": ours, "transformers": theirs}.items()
        }

    def step(self) -> Times:
        flags = ["--config=finetune", "--start_from", self.model, "--prompt", PROMPT, *self.data]
        flags += ["--gpuid=-1", "--jobs=cached", f"--batch_size={STEP_PICTURES}", "--json"]
        ours = run([self.limn, "bench", *flags]).results[0]["jobs"]["cached"]["step_ms"]
        times = {"limn": ours / 1000}
        for name, job, steps in (
            ("PyTorch, prefix shared", "shared", 5),
            ("PEFT, features cached", "repeated", 3),
            ("PEFT, from pixels", "pixels", 1),
        ):
            # The first step warms up, except where one takes most of a minute.
            results = self.theirs(job, self.captions, f"--count={steps}").results
            times[name] = statistics.median(each["seconds"] for each in results[1:] or results)
        return times


JOBS: dict[str, Callable[[Contest], Times]] = {
    job.__name__: job
    for job in (Contest.one_photograph, Contest.token, Contest.folder, Contest.step)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input_json", type=Path, help="prepared data, for its captions and paths")
    parser.add_argument("images_root", type=Path)
    parser.add_argument("--limn", type=Path, default=LIMN)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(options, Path(folder))
        for job in options.jobs:
            rounds = [JOBS[job](contest) for _ in range(options.rounds)]
            medians = {side: statistics.median(each[side] for each in rounds) for side in rounds[0]}
            ours = medians.pop("limn")
            for side, theirs in medians.items():
                print(
                    f"{job}: limn {ours:.4g} s, {side} {theirs:.4g} s: {theirs / ours:.2f} times",
                    flush=True,
                )


if __name__ == "__main__":
    main()
