"""limn's projection and three decoders in PyTorch, one caption at a time.

`exported` gives their tensors under the names that limn's checkpoints use.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class Projection(nn.Linear):
    def __init__(self, vector: int, channels: int, width: int, grid_size: int) -> None:
        super().__init__(vector, width)
        self.grid_size = grid_size
        if grid_size:
            self.grid = nn.Linear(channels, width)

    def project(self, vector: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
        """From [features] and [channels, side, side], to [width] and [cells, width]."""
        if self.grid_size:
            cells = nn.functional.adaptive_avg_pool2d(grid, self.grid_size).flatten(1).T
            grid = self.grid(cells).relu()
        return self(vector).relu(), grid


class Lstm(nn.Module):
    def __init__(self, classes: int, width: int, units: int, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, width)
        self.lstm = nn.LSTM(width, units, layers)
        self.output = nn.Linear(units, classes)

    def forward(self, vector: Tensor, _: Tensor, words: Tensor) -> Tensor:
        states = self.lstm(torch.cat([vector[None], self.embedding(words)]))[0]
        logits: Tensor = self.output(states[1:])
        return logits


class AdditiveAttention(nn.Module):
    def __init__(self, units: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(units, width)
        self.key = nn.Linear(width, width)
        self.scorer = nn.Parameter(torch.randn(width))

    def forward(self, state: Tensor, grid: Tensor) -> Tensor:
        weights: Tensor = ((self.query(state) + self.key(grid)).tanh() @ self.scorer).softmax(0)
        return weights @ grid


class UpDown(nn.Module):
    def __init__(self, classes: int, width: int, units: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, width)
        self.attention_lstm = nn.LSTMCell(units + 2 * width, units)
        self.attention = AdditiveAttention(units, width)
        self.language_lstm = nn.LSTMCell(width + units, units)
        self.output = nn.Linear(units, classes)

    def forward(self, vector: Tensor, grid: Tensor, words: Tensor) -> Tensor:
        zero = vector.new_zeros(self.output.in_features)
        looking = speaking = (zero, zero)
        logits = []
        for word in self.embedding(words):
            looking = self.attention_lstm(torch.cat([speaking[0], vector, word]), looking)
            seen = self.attention(looking[0], grid)
            speaking = self.language_lstm(torch.cat([seen, looking[0]]), speaking)
            logits.append(self.output(speaking[0]))
        return torch.stack(logits)


class Transformer(nn.Module):
    def __init__(
        self, classes: int, width: int, *, heads: int, inner: int, layers: int, positions: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, width)
        self.positions = nn.Embedding(positions, width)
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, heads, inner, dropout=0, norm_first=True)
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, classes)

    def forward(self, vector: Tensor, grid: Tensor, words: Tensor) -> Tensor:
        x = self.embedding(words) + self.positions.weight[: len(words)] + vector
        later = torch.ones(len(words), len(words), dtype=torch.bool).triu(1)
        for layer in self.layers:
            x = layer(x, grid, tgt_mask=later)
        logits: Tensor = self.output(self.norm(x))
        return logits


RENAMED = {
    ".self_attn.": ".self_attention.",
    ".multihead_attn.": ".cross_attention.",
    ".out_proj.": ".output.",
    ".norm1.": ".self_norm.",
    ".norm2.": ".cross_norm.",
    ".norm3.": ".feedforward_norm.",
    ".linear1.": ".expand.",
    ".linear2.": ".contract.",
}


def exported(model: nn.Module, pick: Callable[[str, Tensor], Tensor]) -> dict[str, Tensor]:
    """What `pick` makes of each parameter. PyTorch joins a query, key and value in one."""
    tensors = {}
    for own_name, parameter in model.named_parameters():
        name, values = own_name, pick(own_name, parameter).detach().float()
        if name.startswith("decoder.layers."):
            for theirs, ours in RENAMED.items():
                name = name.replace(theirs, ours)
        if "in_proj_" in name:
            for part, third in zip(("query.", "key.", "value."), values.chunk(3), strict=True):
                tensors[name.replace("in_proj_", part)] = third.clone()
        else:
            tensors[name] = values.contiguous()
    return tensors
