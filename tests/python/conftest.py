"""These tests use the wheel that scripts/test.sh has built and installed, and a tiny SmolVLM."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import limn
import numpy as np
import pytest
import safetensors.numpy

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "data/fixtures"
BASE = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROMPT = "What's drawn here?"


def run(*words, status=0, **options):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, errors="replace", check=False, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def command(*words, **options):
    """The lines of JSON that the installed command prints."""
    printed = run(Path(sys.executable).with_name("limn"), *words, "--json", **options).stdout
    return [json.loads(line) for line in printed.splitlines()]


def python(script, *words, **options):
    return run(sys.executable, "-c", script, *words, **options)


def widen_feedforward(folder):
    """Pads the decoder's 48 hidden units with zeros, since llama.cpp quantises in blocks of 32."""
    weights = {}
    for name, stored in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        bits = np.frombuffer(stored["data"], np.uint16).reshape(stored["shape"])
        padding = [(0, 16 if "text_model" in name and size == 48 else 0) for size in bits.shape]
        weights[name] = np.pad((bits.astype(np.uint32) << 16).view(np.float32), padding)
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["intermediate_size"] = 64
    (folder / "config.json").write_text(json.dumps(config))


def pretrain(folder, output):
    """Teaches the random model to write words, since llama-server refuses stray bytes."""
    shutil.copytree(FIXTURES / "smolvlm/model", folder / "random")
    widen_feedforward(folder / "random")
    command("synth", "--num_images=200", "--image_size=36", "--seed=2", cwd=folder)
    data = ["--captions=shapes/captions.json", "--images_root=shapes/images", "--num_val=0"]
    settings = ["--start_from=random", "--lora_rank=0", "--learning_rate=0.01", "--max_epochs=6"]
    command("train", *data, *settings, "--threads=1", cwd=folder)
    command("convert", "model_id.safetensors", "--to=transformers", "--output", output, cwd=folder)
    (output / "limn.json").unlink()
    (output / "README.md").write_text("---\nlicense: apache-2.0\n---\n")


@pytest.fixture(scope="session", autouse=True)
def hub(tmp_path_factory):
    """Puts a tiny model into a Hugging Face cache, under the name of the default one."""
    cache = tmp_path_factory.mktemp("hub")
    os.environ.update(HF_HUB_CACHE=str(cache), HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES="")
    repository = cache / f"models--{BASE.replace('/', '--')}"
    commit = "a" * 40
    pretrain(tmp_path_factory.mktemp("pretraining"), repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "shapes"
    command("synth", "--output_dir", folder, "--num_images=20", "--image_size=36")
    return folder


@pytest.fixture(scope="session")
def pictures(shapes):
    return sorted((shapes / "images").iterdir())


@pytest.fixture(scope="session")
def tuned(shapes):
    data = ["--captions", shapes / "captions.json", "--images_root", shapes / "images"]
    settings = ["--learning_rate=0.005", "--validate_first=0", "--prompt", PROMPT, "--threads=1"]
    [result] = command("train", *data, *settings, "--checkpoint_path", shapes.parent / "run")
    return Path(result["best_checkpoint"])


@pytest.fixture(scope="session")
def model(tuned):
    return limn.load(tuned, threads=1)


@pytest.fixture(scope="session")
def llama_cpp():
    if not shutil.which("llama-mtmd-cli"):
        pytest.skip("needs llama.cpp")


@pytest.fixture
def port(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def serve(request, port):
    """Starts llama-server by these words, and waits until it answers on `port`."""

    def start(*words):
        server = subprocess.Popen(list(map(str, words)))
        request.addfinalizer(server.kill)
        while server.poll() is None:
            with suppress(OSError):
                return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
            time.sleep(0.1)
        pytest.fail("the server has ended")

    return start
