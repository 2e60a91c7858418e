"""limn's translator in PyTorch: the reference for the tests, and the peer in training races."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Batch(NamedTuple):
    sources: Tensor  # [sentences, positions], each with EOS.
    visible: Tensor  # Which of those are not padding.
    read: Tensor  # [sentences, positions]: BOS and the target.
    rows: Tensor  # The places in `read` that are not padding,
    following: Tensor  # and the token that each should predict.

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(part.to(device) for part in self))


def collate(pairs: Sequence[tuple[list[int], list[int]]], bos: int, eos: int) -> Batch:
    def padded(sentences: list[list[int]]) -> Tensor:
        return nn.utils.rnn.pad_sequence([torch.tensor(each) for each in sentences], True, -1)

    sources = padded([[*source, eos] for source, _ in pairs])
    read = padded([[bos, *target] for _, target in pairs])
    following = torch.tensor([token for _, target in pairs for token in (*target, eos)])
    rows = (read.flatten() >= 0).nonzero()[:, 0]
    return Batch(sources.clamp(min=0), sources >= 0, read.clamp(min=0), rows, following)


def sinusoids(length: int, width: int) -> Tensor:
    rates = 1e-4 ** torch.linspace(0, 1, width // 2, dtype=torch.float64)
    angles = torch.arange(length)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width)
        self.value, self.output = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor, memory: Tensor, visible: Tensor | None) -> Tensor:
        """Without `visible`, it is causal."""
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(x), self.key(memory), self.value(memory))
        )
        mask = None if visible is None else visible[:, None, None]
        seen = functional.scaled_dot_product_attention(
            query, key, value, mask, is_causal=mask is None
        )
        output: Tensor = self.output(seen.transpose(1, 2).flatten(2))
        return output


class Layer(nn.Module):
    def __init__(self, settings: Mapping[str, Any], reads_source: bool) -> None:
        super().__init__()
        width, inner = settings["input_encoding_size"], settings["feedforward_size"]
        self.post = settings["layer_norm"] == "post"
        self.dropout = nn.Dropout(settings["transformer_dropout"])
        self.self_norm = nn.LayerNorm(width)
        self.self_attention = Attention(width, settings["num_heads"])
        if reads_source:
            self.cross_norm = nn.LayerNorm(width)
            self.cross_attention = Attention(width, settings["num_heads"])
        self.feedforward_norm = nn.LayerNorm(width)
        self.expand, self.contract = nn.Linear(width, inner), nn.Linear(inner, width)

    def before(self, norm: nn.LayerNorm, x: Tensor) -> Tensor:
        return x if self.post else norm.forward(x)

    def after(self, norm: nn.LayerNorm, x: Tensor, branch: Tensor) -> Tensor:
        x = x + self.dropout(branch)
        return norm.forward(x) if self.post else x

    def forward(self, x: Tensor, visible: Tensor, memory: Tensor | None) -> Tensor:
        y = self.before(self.self_norm, x)
        y = self.self_attention(y, y, visible if memory is None else None)
        x = self.after(self.self_norm, x, y)
        if memory is not None:
            y = self.cross_attention(self.before(self.cross_norm, x), memory, visible)
            x = self.after(self.cross_norm, x, y)
        y = self.contract(self.expand(self.before(self.feedforward_norm, x)).relu())
        return self.after(self.feedforward_norm, x, y)


class Stack(nn.Module):
    def __init__(self, settings: Mapping[str, Any], layers: int, reads_source: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(settings, reads_source) for _ in range(layers))
        is_post = settings["layer_norm"] == "post"
        self.norm = nn.Identity() if is_post else nn.LayerNorm(settings["input_encoding_size"])

    def forward(self, x: Tensor, visible: Tensor, memory: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, visible, memory)
        return self.norm.forward(x)


class Translator(nn.Module):
    positions: Tensor

    def __init__(self, settings: Mapping[str, Any], vocab_size: int) -> None:
        """`settings` are those of a limn checkpoint, whose weights it can load as they are."""
        super().__init__()
        width = settings["input_encoding_size"]
        self.embedding = nn.Embedding(vocab_size, width)
        self.dropout = nn.Dropout(settings["embedding_dropout"])
        self.encoder = Stack(settings, settings["encoder_layers"], reads_source=False)
        self.decoder = Stack(settings, settings["num_layers"], reads_source=True)
        self.register_buffer("positions", sinusoids(2048, width).float(), persistent=False)

    def embed(self, tokens: Tensor) -> Tensor:
        scaled = self.embedding(tokens) * self.embedding.embedding_dim**0.5
        return self.dropout.forward(scaled + self.positions[: tokens.shape[1]])

    def hidden(self, batch: Batch) -> Tensor:
        memory = self.encoder(self.embed(batch.sources), batch.visible)
        states: Tensor = self.decoder(self.embed(batch.read), batch.visible, memory)
        return states.flatten(0, 1)[batch.rows]

    def output_loss(self, hidden: Tensor, following: Tensor, smoothing: float) -> Tensor:
        logits = hidden @ self.embedding.weight.T
        return functional.cross_entropy(logits, following, label_smoothing=smoothing)

    def forward(self, batch: Batch, smoothing: float) -> Tensor:
        return self.output_loss(self.hidden(batch), batch.following, smoothing)
