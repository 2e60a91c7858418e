"""The PyTorch side of the benchmark. Only the tests that run PyTorch itself need it."""

import argparse
import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import PROGRAM

ROOT = Path(__file__).resolve().parents[2]
# SmolVLM, the translator and the line reader have benchmarks of their own.
ELSEWHERE = {"finetune", "flickr8k-smolvlm", "coco-smolvlm", "translate", "multi30k"}
ELSEWHERE |= {"transcribe", "washington", "handwriting"}
RECIPES = sorted({file.stem for file in (ROOT / "data/recipes").glob("*.toml")} - ELSEWHERE)
SMALL = ["--cnn_width=0.05", "--crop_size=64", "--batch_size=2", "--vocab_size=20", "--seconds=0"]
SIZES = ("cnn_parameters", "lm_parameters")


@pytest.fixture
def script_module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return lambda name: importlib.import_module(f"lib.{name}")


def model_in_limn(limn, *flags):
    return limn.json("bench", "--gpuid=-1", "--num_images=2", "--jobs=cached", *flags)["model"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_means_the_same_model_on_both_sides(limn, script_module, recipe):
    pytest.importorskip("tomllib")
    flags = [f"--config={recipe}", *SMALL]
    read = script_module("bench_options").parse_with_model_flags(argparse.ArgumentParser(), flags)
    spelt_out = [
        f"--{name}={value}".lower()
        for name, value in vars(read).items()
        if name not in ("config", "encoder", "cnn_model")
    ]
    twin = f"--cnn_model=random:{read.encoder}"
    assert model_in_limn(limn, twin, *spelt_out) == model_in_limn(limn, *flags)


@pytest.mark.parametrize(
    "flags",
    [
        *([f"--config={recipe}"] for recipe in RECIPES),
        ["--cnn_model=random:resnet50", "--decoder=transformer"],
        ["--cnn_model=random:resnet18", "--num_layers=2"],
        ["--cnn_model=random:vit-base", "--decoder=attention"],
    ],
    ids=" ".join,
)
def test_pytorch_times_a_model_of_limns_size(limn, flags):
    pytest.importorskip("torch")
    flags = [*flags, *SMALL, "--rnn_size=24", "--input_encoding_size=16"]
    command = [sys.executable, ROOT / "scripts/bench_pytorch.py", "--device=cpu", *flags]
    output = subprocess.check_output(command, env=limn.environment, cwd=limn.folder, text=True)
    results = [json.loads(line) for line in output.splitlines()]
    assert [result["job"] for result in results] == ["cached", "frozen", "finetune"]
    model = model_in_limn(limn, *flags)
    for result in results:
        assert [result[key] for key in SIZES] == [model[key] for key in SIZES]


@pytest.mark.parametrize("name", ["lstm", "attention", "transformer"])
def test_a_batched_decoder_equals_the_reference_that_limn_is_held_to(script_module, name):
    torch = pytest.importorskip("torch")
    flags = [f"--decoder={name}", "--input_encoding_size=16", "--rnn_size=12", "--vocab_size=9"]
    options = script_module("bench_options").parse_with_model_flags(
        argparse.ArgumentParser(), [*flags, "--transformer_dropout=0"]
    )
    decoder = script_module("torch_batched_decoders").make_decoder(options).double()
    vectors, grids = torch.randn(2, 16).double(), torch.randn(2, 4, 16).double()
    words = torch.randint(10, (5, 6))
    logits = decoder.output(decoder.states(vectors, grids, decoder.embedding(words)))
    for caption in range(6):
        alone = decoder(vectors[caption // 3], grids[caption // 3], words[:, caption])
        torch.testing.assert_close(logits[:, caption], alone)


def test_up_downs_packed_loop_equals_its_padded_one(script_module):
    torch = pytest.importorskip("torch")
    decoder = script_module("torch_batched_decoders").UpDown(10, 16, 12).double()
    inputs = [torch.randn(*shape).double() for shape in ((2, 16), (2, 4, 16), (5, 6, 16))]
    lengths = torch.tensor([1, 4, 2, 4, 3, 1])
    live = (torch.arange(5)[:, None] <= lengths)[:, :, None]
    packed = decoder.packed_states(*inputs, lengths)
    torch.testing.assert_close(packed, decoder.states(*inputs) * live)


def race(limn, sizes, *more):
    """Against a double of bench_pytorch.py, whose compilation of the cached job fails."""
    shutil.copy(ROOT / "scripts/bench_compare.py", limn.folder)
    (limn.folder / "bench_pytorch.py").write_text(f"""
import json, sys
compiled = "--compile" in sys.argv
jobs = [word for word in sys.argv if word.startswith("--jobs=")][-1]
for job in jobs.removeprefix("--jobs=").split(","):
    if compiled and job == "cached":
        sys.exit(3)
    result = dict(job=job, compiled=compiled, graphs=False, images_per_s=1, torch="0", peak_gb=1)
    print(json.dumps(result | {sizes}))
""")
    flags = [f"--limn={PROGRAM}", "--gpuid=-1", "--limn_flag=--num_images=2", "--save=race.json"]
    done = subprocess.run(
        [sys.executable, "bench_compare.py", *flags, "--jobs=cached,frozen", *SMALL, *more],
        cwd=limn.folder,
        env=limn.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    return done.stdout


def test_one_failed_compilation_leaves_the_other_jobs_their_turn(limn):
    output = race(limn, model_in_limn(limn, *SMALL))
    assert output.count("FAILED") == 1
    assert "Compiled PyTorch's cached FAILED with status 3" in output
    timed = [(result["job"], result["compiled"]) for result in limn.read("race.json")["pytorch"]]
    assert timed == [("cached", False), ("frozen", False), ("frozen", True)]


def test_a_race_between_different_models_fails(limn):
    output = race(limn, model_in_limn(limn, *SMALL) | {"lm_parameters": 7})
    assert "PyTorch's model has 7 lm_parameters" in output


def test_a_race_fails_below_its_target(limn):
    output = race(limn, model_in_limn(limn, *SMALL), "--least_ratio=1e9")
    assert "FAILED: frozen is" in output
