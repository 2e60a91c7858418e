#!/usr/bin/env python3
"""Writes data/fixtures/line_reader: tiny checkpoints, with PyTorch's loss and gradients in float64.

It needs torch and safetensors.
"""

import json
from pathlib import Path
from typing import Any

import torch
from lib.torch_line_reader import LineReader
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "data/fixtures/line_reader"
HEIGHT, VOCAB, EPSILON = 9, [" ", "a", "b", "s_pt"], 0.05
USUAL = {
    "line_height": HEIGHT,
    "cnn_num_features": "3 8",
    "cnn_kernel_size": "3",
    "cnn_maxpool_size": "2 2",
    "cnn_type": "leakyrelu",
    "cnn_batch_norm": 1,
    "rnn_type": "blstm",
    "rnn_num_layers": 2,
    "rnn_num_units": 4,
}
# Each has its architecture, and its adversarial weight.
CASES: dict[str, tuple[dict[str, Any], float]] = {
    "lstm": ({}, 0),
    "adversarial": (
        {
            "cnn_type": "softplus",
            "cnn_maxpool_size": "2 0",
            "rnn_num_layers": 1,
            "ctc_shortcut": 0.5,
        },
        0.3,
    ),
    "gru": (
        {
            "cnn_kernel_size": "5 3",
            "cnn_maxpool_size": "2,3 1,2",
            "cnn_type": "prelu",
            "cnn_batch_norm": 0,
            "rnn_type": "bgru",
        },
        0,
    ),
}
# The widths are not all whole frames. One line has no frame to spare, and one has no symbols.
LINES = [(21, [2, 2, 1, 3]), (12, [4, 4]), (30, [3, 1, 2, 4, 3]), (3, [])]


def write_fixture(name: str, architecture: dict[str, Any], weight: float) -> None:
    torch.manual_seed(0)
    model = LineReader({**architecture, "rnn_dropout": 0, "linear_dropout": 0}, len(VOCAB) + 1)
    for key, values in model.named_parameters():
        mean = 1 if "norm.weight" in key else 0.3 if "prelu" in key else 0
        torch.nn.init.normal_(values, mean, 0.1 if mean else 0.4)
    model.double()
    greys = [torch.randint(256, [HEIGHT, width]) for width, _ in LINES]
    labels = [each for _, each in LINES]
    lines = [model.whole_frames(1 - grey.T.double() / 255).requires_grad_() for grey in greys]

    def objective(inks: list[torch.Tensor]) -> torch.Tensor:
        share = architecture.get("ctc_shortcut")
        return model.loss(inks, labels) + (
            share * model.shortcut_loss(inks, labels) if share else 0
        )

    torch.autograd.backward((1 - weight) * objective(lines))
    nudged = [line.detach() + EPSILON * line.grad.sign() for line in lines if line.grad is not None]
    torch.autograd.backward(weight * objective(nudged))

    tensors = {key: values.float() for key, values in model.state_dict().items()}
    for key, values in model.named_parameters():
        assert values.grad is not None
        tensors[f"gradient.{key}"] = values.grad.float()
    facts = {
        "lines": [grey.flatten().tolist() for grey in greys],
        "labels": labels,
        "loss": model.loss(lines, labels).item(),
        "adversarial_weight": weight,
        "adversarial_epsilon": EPSILON,
    }
    metadata = {
        "format_version": 2,
        "model_type": "crnn",
        "task": "transcribe",
        "architecture": architecture,
        "vocab": VOCAB,
        "gap_name": "<space>",
        "max_length": 5,
        "settings": {},
        "iter": 0,
    }
    texts = {"limn": json.dumps(metadata), "facts": json.dumps(facts)}
    save_file(tensors, FOLDER / f"{name}.safetensors", texts)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for case, (changes, adversarial_weight) in CASES.items():
        write_fixture(case, {**USUAL, **changes}, adversarial_weight)
