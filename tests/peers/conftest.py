"""These tests set limn beside Pillow, h5py, TensorBoard, a browser, and a model in NumPy."""

import json
import os
import subprocess
from pathlib import Path

import pytest

PROGRAM = os.environ.get("LIMN", Path(__file__).resolve().parents[2] / "build/limn")
TINY = [
    *("--input_h5=data.h5", "--input_json=data.json", "--rnn_size=16", "--input_encoding_size=16"),
    *("--crop_size=32", "--batch_size=4", "--seq_per_img=2", "--learning_rate=0.01"),
    "--losses_log_every=1",
]
RANDOM_CNN = ["--cnn_model=random", "--cnn_width=0.01"]


class Limn:
    """Runs the program on one core, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {**os.environ, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}

    def run(self, *words, status=0, **options):
        if words[0] in ("train", "eval", "caption"):
            words = (*words, "--gpuid=-1")
        done = subprocess.run(
            [PROGRAM, *map(str, words)],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
            **options,
        )
        assert done.returncode == status, done.stderr
        return done

    def json(self, *words):
        return json.loads(self.run(*words, "--json").stdout)

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def prepare_shapes(self, count=20, *flags):
        self.run("synth", "--num_images", count, "--image_size", 36)
        self.prepare("--captions=shapes/captions.json", "--images_root=shapes/images", *flags)

    def prepare(self, *flags):
        defaults = ["--num_val=5", "--num_test=5", "--image_size=36", "--word_count_threshold=0"]
        return self.run("prepro", *defaults, *flags)

    def train(self, *flags, cnn=RANDOM_CNN, **options):
        return self.run("train", *TINY, *cnn, *flags, **options)


@pytest.fixture
def limn(tmp_path):
    return Limn(tmp_path)
