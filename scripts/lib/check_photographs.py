"""gpu_check.sh's stage on real input: prepro, fine-tuning, a kill, a resume and eval.

Prints a line for each comparison, and ends with status 1 if any failed. It works in the current
folder, and needs only Python's standard library.

It trains NeuralTalk2's model from random weights. A second run is killed after its first checkpoint
and resumed, and must equal the first in every tensor and loss. The CPU and the GPU then evaluate
that model and train the first steps again, and must agree within the tolerances below.
"""

import argparse
import hashlib
import json
import math
import shlex
import subprocess
import sys
import time
from array import array
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]


class Size(NamedTuple):
    prepro: tuple[str, ...]
    model: tuple[str, ...]
    compared_steps: int  # The CPU takes only these.
    steps: int


FULL = Size(("--image_size=256", "--num_val=32", "--num_test=32"), ("--batch_size=16",), 20, 600)
SMALL = Size(
    ("--image_size=36", "--num_val=4", "--num_test=8"),
    (
        *("--cnn_width=0.03", "--crop_size=32", "--rnn_size=32", "--input_encoding_size=32"),
        *("--batch_size=4", "--seq_per_img=5", "--learning_rate=0.02"),
    ),
    8,
    120,
)
FROZEN_STEPS = 4
# No weights can be downloaded. Without the frequency bias the loss falls fast, so a GPU that learns
# nothing is told apart within the compared steps.
TRAINING = (
    *("--input_h5=data.h5", "--input_json=data.json", "--cnn_model=random", "--frequency_bias=0"),
    *("--learning_rate=0.002", "--projection_rate_scale=0.04", "--forget_bias=2", "--no_unk=1"),
    *(f"--finetune_cnn_after={FROZEN_STEPS}", "--losses_log_every=1", "--language_eval=1"),
)
CPU = ("--gpuid=-1",)
GPU = ("--gpuid=0",)  # In bf16, or in fp16 on an older card.
GPU_FP32 = ("--gpuid=0", "--precision=fp32")


class Tolerance(NamedTuple):
    training_loss: float  # Relative, at any step.
    test_loss: float  # Relative.
    word_logprob: float  # In nats.


# training_loss: the bounds of the Architectures and ReplayOnGpu tests. Moving every initial weight
#   by 1e-5 of itself, which is the CPU's own error, moves a full-size loss by up to 0.002%.
# test_loss: both devices evaluate one model, so no error builds up, and bf16 rounds to 0.4%.
# word_logprob: captions may differ only at a near tie, and bf16 holds a logit of 16 to 32 in steps
#   of 0.125.
TOLERANCES = {"fp32": Tolerance(1e-3, 1e-4, 1e-3), "bf16": Tolerance(2e-2, 1e-2, 0.25)}
TOLERANCES["fp16"] = TOLERANCES["bf16"]
# Between two updates of a tensor. An update that is missing or unrelated gives a right angle.
# Adam scales small gradients up, so the change of 1e-5 above already gives up to 15 degrees.
WIDEST_ANGLE_DEGREES = 45
SAMPLED_WEIGHTS = 4096


class Checkpoint:
    def __init__(self, run_id: str) -> None:
        self.path = Path(f"model_id{run_id}.last.safetensors")

    def tensors(self) -> dict[str, tuple[int, int]]:
        """The first byte of each, and its length."""
        with self.path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        del header["__metadata__"]
        spans = {name: tensor["data_offsets"] for name, tensor in header.items()}
        return {name: (start + first, end - first) for name, (first, end) in spans.items()}

    def read(self, span: tuple[int, int]) -> bytes:
        with self.path.open("rb") as file:
            file.seek(span[0])
            return file.read(span[1])

    def digests(self) -> dict[str, bytes]:
        return {
            name: hashlib.sha256(self.read(span)).digest() for name, span in self.tensors().items()
        }

    def sample_weights(self) -> dict[str, list[float]]:
        """From all over each tensor. The odd stride visits every place in a filter."""
        samples = {}
        for name, span in self.tensors().items():
            if not name.startswith("optimizer."):
                values = array("f", self.read(span))
                samples[name] = values[:: 6 * (len(values) // SAMPLED_WEIGHTS // 6) + 1].tolist()
        return samples


def angle_between(start: list[float], first: list[float], second: list[float]) -> float:
    """In degrees, between the two moves from `start`."""
    a, b = ([x - origin for x, origin in zip(end, start, strict=True)] for end in (first, second))
    lengths = math.hypot(*a) * math.hypot(*b)
    cosine = sum(x * y for x, y in zip(a, b, strict=True)) / lengths if lengths else 0
    return math.degrees(math.acos(max(-1, min(1, cosine))))


def widest_logprob_gap(first: Json, second: Json) -> float:
    """Over two greedy captions, up to and including the first word in which they differ.

    Both devices chose that word after the same ones, so only a near tie keeps its gap small.
    """
    steps = (
        zip([*c["words"], None], [*c["word_logprobs"], c.get("end_logprob") or 0], strict=True)
        for c in (first, second)
    )
    widest = 0.0
    for (word, logprob), (other_word, other_logprob) in zip(*steps, strict=False):
        widest = max(widest, abs(logprob - other_logprob))
        if word != other_word:
            break
    return widest


def caption_flags(folder: Path) -> list[str]:
    """COCO's layout, or a captions file, or else whatever prepro finds in the folder."""
    files = sorted(folder.glob("annotations/captions_*[0-9].json")) or sorted(
        folder.glob("captions.*")
    )
    return [f"--images_root={folder}", *(["--input_json", *map(str, files)] if files else [])]


def read_json(name: str) -> Any:  # noqa: ANN401
    return json.loads(Path(name).read_text())


class Check:
    def __init__(self, limn: str, size: Size) -> None:
        self.limn, self.size = limn, size
        self.failures = 0

    def expect(self, holds: bool, finding: str) -> None:
        self.failures += not holds
        print(f"{'ok  ' if holds else 'fail'} {finding}", flush=True)

    def expect_within(self, what: str, found: float, limit: float) -> None:
        self.expect(found <= limit, f"{what}: {found:.2g}, and at most {limit:.2g} is allowed")

    def start(self, *words: str) -> "subprocess.Popen[bytes]":
        print(f"$ limn {shlex.join(words)}", file=sys.stderr, flush=True)
        return subprocess.Popen([self.limn, *words, "--json"], stdout=subprocess.PIPE)

    def run(self, *words: str) -> Json:
        process = self.start(*words)
        output = process.communicate()[0]
        if process.returncode != 0:
            sys.exit(f"limn {words[0]} ended with status {process.returncode}")
        result: Json = json.loads(output)
        return result

    def train_command(self, run_id: str, *flags: str) -> list[str]:
        often = f"--save_checkpoint_every={self.size.steps // 2}"
        return ["train", *TRAINING, *self.size.model, often, f"--id={run_id}", *flags]

    def train(self, run_id: str, steps: int, *flags: str) -> Json:
        result = self.run(*self.train_command(run_id, f"--max_iters={steps}", *flags))
        return result | {"losses": read_json(result["report"])["loss_history"]}

    def prepare(self, photographs: Path) -> None:
        words = ("--word_count_threshold=2", "--max_length=16")
        data = self.run("prepro", *caption_flags(photographs), *words, *self.size.prepro)
        print(f"     {data['images']} photographs, {data['captions']} captions", flush=True)

    def train_briefly(self, run_id: str, steps: int, *flags: str) -> tuple[Json, Json]:
        """The result and a sample of the weights. The checkpoints take gigabytes, so they go."""
        result = self.train(run_id, steps, "--val_images_use=0", *flags)
        weights = Checkpoint(run_id).sample_weights()
        for key in ("best_checkpoint", "last_checkpoint"):
            Path(result[key]).unlink(missing_ok=True)
        return result, weights

    def compare_training(self, unbroken: Json) -> None:
        steps = self.size.compared_steps
        start = self.train_briefly("start", 0, *CPU)[1]
        cpu, cpu_weights = self.train_briefly("cpu", steps, *CPU)
        gpu, gpu_weights = self.train_briefly("fp32", steps, *GPU_FP32)
        for run in (gpu, unbroken):
            gaps = (abs(run["losses"][str(i)] / cpu["losses"][str(i)] - 1) for i in range(steps))
            self.expect_within(
                f"{run['precision']} losses of {steps} steps against the CPU's, relative",
                max(gaps),
                TOLERANCES[run["precision"]].training_loss,
            )
        angle, name = max(
            (angle_between(start[name], cpu_weights[name], gpu_weights[name]), name)
            for name in start
        )
        self.expect_within(
            f"fp32 updates against the CPU's, degrees (widest in {name})",
            angle,
            WIDEST_ANGLE_DEGREES,
        )

    def compare_resuming(self, unbroken: Json) -> None:
        # This run has no end, so the kill cannot come too late.
        checkpoint = Checkpoint("killed")
        process = self.start(*self.train_command("killed", "--max_iters=-1", *GPU))
        while process.poll() is None and not checkpoint.path.exists():
            time.sleep(0.01)
        if process.poll() is not None:
            sys.exit(f"limn train ended with status {process.returncode} before it was killed")
        process.kill()
        process.communicate()

        resumed = self.train("killed", self.size.steps, "--resume", *GPU)
        ours, theirs = checkpoint.digests(), Checkpoint("unbroken").digests()
        differing = sum(ours.get(name) != theirs.get(name) for name in ours | theirs)
        same_losses = all(resumed[key] == unbroken[key] for key in ("losses", "val_loss"))
        self.expect(
            0 < resumed["resumed_from"] < self.size.steps and same_losses and differing == 0,
            f"killed, and resumed from step {resumed['resumed_from']} of {self.size.steps}: "
            f"{differing} of {len(theirs)} tensors and {'no' if same_losses else 'some'} losses "
            "differ from the unbroken run's",
        )

    def evaluate(self, name: str, *flags: str) -> Json:
        result = self.run(
            *("eval", f"--model={Checkpoint('killed').path}", "--split=test", "--num_images=-1"),
            *("--batch_size=8", "--beam_size=1", "--n_best=1", "--language_eval"),
            *("--dump_images=0", f"--vis_dir={name}", *flags),
        )
        return result | {"captions": [entry["n_best"][0] for entry in result["predictions"]]}

    def compare_evaluation(self, precisions: list[str]) -> None:
        cpu = self.evaluate("cpu", *CPU)
        different = len({caption["caption"] for caption in cpu["captions"]})
        # Scores of 0 would agree whatever the GPU did.
        self.expect(
            cpu["metrics"]["CIDEr"] > 0,
            f"on the CPU, {cpu['images']} test images get {different} different "
            f"captions, loss {cpu['loss']:.3f} and CIDEr {cpu['metrics']['CIDEr']:.3f}",
        )
        for precision in precisions:
            gpu = self.evaluate(precision, *GPU, f"--precision={precision}")
            tolerance = TOLERANCES[precision]
            gap = abs(gpu["loss"] / cpu["loss"] - 1)
            what = f"{precision} eval against the CPU's"
            self.expect_within(f"{what}, relative loss", gap, tolerance.test_loss)
            pairs = list(zip(gpu["captions"], cpu["captions"], strict=True))
            gap = max(widest_logprob_gap(*pair) for pair in pairs)
            self.expect_within(f"{what}, a word's log-probability", gap, tolerance.word_logprob)
            changed = sum(ours["words"] != theirs["words"] for ours, theirs in pairs)
            # Each of these is a mean over the images, to which a good caption adds about 1.
            gap = max(abs(gpu["metrics"][m] - cpu["metrics"][m]) for m in ("CIDEr", "ROUGE_L"))
            self.expect_within(
                f"{what}, CIDEr and ROUGE-L with {changed} other captions",
                gap,
                changed / len(pairs),
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("limn", help="the program")
    parser.add_argument("photographs", type=Path, help="their folder")
    parser.add_argument("--small", action="store_true", help="sizes for the emulated module")
    options = parser.parse_args()
    check = Check(options.limn, SMALL if options.small else FULL)

    check.prepare(options.photographs)
    unbroken = check.train("unbroken", check.size.steps, *GPU)
    print(f"     trained on {unbroken['device']} in {unbroken['precision']}", flush=True)
    check.compare_resuming(unbroken)
    check.compare_evaluation(sorted({"fp32", unbroken["precision"]}, reverse=True))
    check.compare_training(unbroken)
    return 1 if check.failures else 0


if __name__ == "__main__":
    sys.exit(main())
