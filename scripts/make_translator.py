#!/usr/bin/env python3
"""Writes data/fixtures/translator: tiny checkpoints, with PyTorch's loss and gradients in float64.

limn supplies only the subwords and the metadata. It needs torch and safetensors.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch
from lib.measure import LIMN, run
from lib.torch_translator import Translator, collate
from safetensors import safe_open
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "data/fixtures/translator"
SIZES = ["--input_encoding_size=16", "--num_heads=2", "--feedforward_size=24", "--num_layers=2"]
NO_DROPOUT = ["--embedding_dropout=0", "--transformer_dropout=0"]
# The sources' and the targets' lengths. Each side is padded in some pairs, and one is empty.
LENGTHS = [(5, 3), (1, 7), (9, 6), (4, 0), (7, 2)]
BOS, EOS, SMOOTHING = 1, 2, 0.1


def metadata_from_limn(limn: Path, layer_norm: str, folder: Path) -> str:
    (folder / "a").write_text("one two\nthree\n")
    (folder / "b").write_text("eins zwei\ndrei\n")
    h5_file, json_file = folder / "data.h5", folder / "data.json"
    texts = ["--source", folder / "a", "--target", folder / "b", "--num_val=0"]
    outputs = ["--output_h5", h5_file, "--output_json", json_file]
    run([limn, "prepro", "--task=translate", *texts, *outputs])
    flags = [*SIZES, *NO_DROPOUT, "--encoder_layers=1", "--layer_norm", layer_norm, "--max_iters=0"]
    data = ["--input_h5", h5_file, "--input_json", json_file, "--checkpoint_path", folder]
    run([limn, "train", "--gpuid=-1", *data, *flags])
    with safe_open(folder / "model_id.safetensors", "pt") as file:
        return str(file.metadata()["limn"])


def write_fixture(limn: Path, layer_norm: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        metadata = json.loads(metadata_from_limn(limn, layer_norm, Path(folder)))
    torch.manual_seed(0)
    size = metadata["vocab_size"]
    model = Translator(metadata["settings"], size)
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, 1 if "norm.weight" in name else 0, 0.2)
    pairs = [
        (torch.randint(3, size, [source]).tolist(), torch.randint(3, size, [target]).tolist())
        for source, target in LENGTHS
    ]
    batch = collate(pairs, BOS, EOS)
    model.double()(batch, SMOOTHING).backward()
    tensors = {name: weight.float() for name, weight in model.state_dict().items()}
    for name, weight in model.named_parameters():
        assert weight.grad is not None
        tensors[f"gradient.{name}"] = weight.grad.float()
    facts = {"pairs": pairs, "smoothing": SMOOTHING, "loss": model(batch, 0).item()}
    del metadata["checksum"]
    metadata["settings"] = {}
    texts = {"limn": json.dumps(metadata), "facts": json.dumps(facts)}
    save_file(tensors, FOLDER / f"{layer_norm}_norm.safetensors", texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default=LIMN)
    limn = parser.parse_args().limn
    FOLDER.mkdir(exist_ok=True)
    for layer_norm in ("pre", "post"):
        write_fixture(limn, layer_norm)


if __name__ == "__main__":
    main()
