"""limn's line reader in PyTorch, with the same names for its parameters.

A line is [width, height], with ink as 1, so a filter's first axis runs along the line.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

SLOPES = {"relu": 0.0, "leakyrelu": 0.01, "rrelu": (1 / 8 + 1 / 3) / 2}


def entry(listed: str, index: int) -> str:
    entries = listed.split()
    return entries[min(index, len(entries) - 1)]


def mean_ctc_loss(log_probs: Tensor, lengths: Tensor, labels: list[list[int]]) -> Tensor:
    """As limn reports it: for each symbol, and one more for each line."""
    joined = torch.tensor([label for each in labels for label in each])
    counts = torch.tensor([len(each) for each in labels])
    total = functional.ctc_loss(log_probs, joined, lengths, counts, reduction="sum")
    return total / (len(joined) + len(labels))


class Block(nn.Module):
    def __init__(self, settings: dict[str, Any], index: int, inputs: int) -> None:
        super().__init__()
        self.outputs = int(entry(settings["cnn_num_features"], index))
        side, kind = int(entry(settings["cnn_kernel_size"], index)), settings["cnn_type"]
        pool = [max(1, int(n)) for n in entry(settings["cnn_maxpool_size"], index).split(",")]
        self.pool = pool[0], pool[-1]
        normalizes = bool(settings["cnn_batch_norm"])
        self.conv = nn.Conv2d(inputs, self.outputs, side, padding=side // 2, bias=not normalizes)
        # With a group for each channel, this is instance normalisation, but keeps channels last.
        self.norm = nn.GroupNorm(self.outputs, self.outputs) if normalizes else nn.Identity()
        others = {"prelu": nn.PReLU(self.outputs), "tanh": nn.Tanh(), "softplus": nn.Softplus()}
        self.prelu = others.get(kind) or nn.LeakyReLU(SLOPES[kind])

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.norm(self.conv(maps))
        activated: Tensor = self.prelu(
            maps if self.pool == (1, 1) else functional.max_pool2d(maps, self.pool)
        )
        return activated


class LineReader(nn.Module):
    """It has no dropout between its convolutions."""

    def __init__(self, settings: dict[str, Any], classes: int) -> None:
        super().__init__()
        blocks: list[Block] = []
        rows = settings["line_height"]
        for index, _ in enumerate(settings["cnn_num_features"].split()):
            blocks.append(Block(settings, index, blocks[-1].outputs if blocks else 1))
            rows //= blocks[-1].pool[1]
        self.cnn = nn.Sequential(*blocks)
        self.frame_width = math.prod(block.pool[0] for block in blocks)
        units = settings["rnn_num_units"]
        self.rnn = (nn.GRU if settings["rnn_type"] == "bgru" else nn.LSTM)(
            rows * blocks[-1].outputs,
            units,
            settings["rnn_num_layers"],
            dropout=settings["rnn_dropout"],
            bidirectional=True,
        )
        self.dropout = nn.Dropout(settings["linear_dropout"])
        self.linear = nn.Linear(2 * units, classes)
        if settings.get("ctc_shortcut"):
            self.shortcut = nn.Linear(self.rnn.input_size, classes)
        self.packs = True

    def whole_frames(self, line: Tensor) -> Tensor:
        return functional.pad(line, (0, 0, 0, -len(line) % self.frame_width))

    def frames_of(self, line: Tensor) -> Tensor:
        maps: Tensor = self.cnn(line[None, :, :, None].permute(0, 3, 1, 2))
        return maps[0].permute(1, 2, 0).flatten(1)

    def recur_padded(self, rows: Tensor, lengths: Tensor) -> Tensor:
        """Equals the packed LSTM, but each direction can run as one fused kernel."""
        steps = torch.arange(len(rows), device=rows.device)[:, None]
        ends = lengths.to(rows.device)
        turned = (
            torch.where(steps < ends, ends - 1 - steps, steps),
            torch.arange(len(ends), device=rows.device),
        )
        zeros = rows.new_zeros(1, len(ends), self.rnn.hidden_size)

        def run(given: Tensor, index: int) -> Tensor:
            weights = self.rnn.all_weights[index]
            flags = True, 1, 0.0, self.training, False, False
            hiddens: Tensor = torch.lstm(given, (zeros, zeros), weights, *flags)[0]
            return hiddens

        for layer in range(self.rnn.num_layers):
            rows = functional.dropout(rows, self.rnn.dropout, self.training and layer > 0)
            rows = torch.cat([run(rows, 2 * layer), run(rows[turned], 2 * layer + 1)[turned]], 2)
        return rows

    def forward(self, lines: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Takes lines of whole frames. Returns [frames, lines, classes], and the lines' lengths."""
        frames = [self.frames_of(line) for line in lines]
        lengths = torch.tensor([len(each) for each in frames])
        if self.packs:
            packed = self.rnn(rnn.pack_sequence(frames, enforce_sorted=False))[0]
            rows = rnn.pad_packed_sequence(packed)[0]
        else:
            rows = self.recur_padded(rnn.pad_sequence(frames), lengths)
        logits = self.linear(self.dropout(rows))
        return logits.log_softmax(2, dtype=self.linear.weight.dtype), lengths

    def loss(self, lines: list[Tensor], labels: list[list[int]]) -> Tensor:
        log_probs, lengths = self(lines)
        return mean_ctc_loss(log_probs, lengths, labels)

    def shortcut_loss(self, lines: list[Tensor], labels: list[list[int]]) -> Tensor:
        frames = [self.frames_of(line) for line in lines]
        log_probs = self.shortcut(rnn.pad_sequence(frames)).log_softmax(2)
        return mean_ctc_loss(log_probs, torch.tensor([len(each) for each in frames]), labels)
