"""The decoders of torch_decoders.py on a whole batch, for timing.

`states` takes vectors [images, width], grids [images, cells, width] and embedded words
[steps, captions, width], with each image's captions side by side. It gives what the output layer
reads, [steps, captions, any]. An image's keys and values are computed once for all its captions.
"""

import argparse

import torch
from torch import Tensor, nn

from lib import torch_decoders
from lib.torch_encoders import attend

USUAL_POSITIONS = 64


def for_each_caption(vectors: Tensor, words: Tensor) -> Tensor:
    return vectors.unsqueeze(1).expand(-1, words.shape[1] // len(vectors), -1).flatten(0, 1)


class Lstm(torch_decoders.Lstm):
    def states(self, vectors: Tensor, _: Tensor, words: Tensor) -> Tensor:
        hidden: Tensor = self.lstm(torch.cat([for_each_caption(vectors, words)[None], words]))[0]
        return hidden[1:]

    def compile_parts(self) -> None:
        """The LSTM is one library call, which the compiler cannot enter."""


class UpDown(torch_decoders.UpDown):
    def look(self, state: Tensor, keys: Tensor, grids: Tensor) -> Tensor:
        queries = self.attention.query(state).unflatten(0, (len(grids), -1))
        scores = (queries[:, :, None] + keys[:, None]).tanh() @ self.attention.scorer
        seen: Tensor = scores.softmax(2) @ grids
        return seen.flatten(0, 1)

    def states(self, vectors: Tensor, grids: Tensor, words: Tensor) -> Tensor:
        keys = self.attention.key(grids)
        vectors = for_each_caption(vectors, words)
        zero = vectors.new_zeros(len(vectors), self.output.in_features)
        looking = speaking = (zero, zero)
        states = []
        for word in words:
            looking = self.attention_lstm(torch.cat([speaking[0], vectors, word], 1), looking)
            seen = self.look(looking[0], keys, grids)
            speaking = self.language_lstm(torch.cat([seen, looking[0]], 1), speaking)
            states.append(speaking[0])
        return torch.stack(states)

    def packed_states(
        self, vectors: Tensor, grids: Tensor, words: Tensor, lengths: Tensor
    ) -> Tensor:
        """As `states`, but a caption leaves the loop at its end, and has zeros from there on.

        The image's and the words' products are also taken before the loop. That is faster on a CPU,
        whereas a GPU gains more from its fused cell and from fixed shapes.
        """
        linear, cell = nn.functional.linear, self.attention_lstm
        packed = nn.utils.rnn.pack_padded_sequence(words, lengths + 1, enforce_sorted=False)
        assert packed.sorted_indices is not None
        images = packed.sorted_indices // (words.shape[1] // len(vectors))
        keys, grids = self.attention.key(grids)[images], grids[images]
        width = words.shape[2]
        fed_back, of_image, of_word = cell.weight_ih.split([cell.hidden_size, width, width], 1)
        recurrent = torch.cat([fed_back, cell.weight_hh], 1)
        by_image = linear(vectors, of_image, cell.bias_ih + cell.bias_hh)[images]
        hidden = memory = vectors.new_zeros(len(images), cell.hidden_size)
        speaking, states = (hidden, memory), []
        for by_word in linear(packed.data, of_word).split(packed.batch_sizes.tolist()):
            live = len(by_word)
            if live < len(keys):
                keys, grids, by_image = keys[:live], grids[:live], by_image[:live]
                hidden, memory = hidden[:live], memory[:live]
                speaking = speaking[0][:live], speaking[1][:live]
            previous = torch.cat([speaking[0], hidden], 1)
            gates = torch.addmm(by_image + by_word, previous, recurrent.T)
            hidden, memory, seen = self.turn_and_look(gates, memory, keys, grids)
            speaking = self.language_lstm(torch.cat([seen, hidden], 1), speaking)
            states.append(speaking[0])
        return nn.utils.rnn.pad_packed_sequence(packed._replace(data=torch.cat(states)))[0]

    def turn_and_look(
        self, gates: Tensor, memory: Tensor, keys: Tensor, grids: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        write, keep, candidate, show = gates.chunk(4, 1)
        memory = keep.sigmoid() * memory + write.sigmoid() * candidate.tanh()
        hidden = show.sigmoid() * memory.tanh()
        scores = (self.attention.query(hidden)[:, None] + keys).tanh() @ self.attention.scorer
        return hidden, memory, (scores.softmax(1)[:, :, None] * grids).sum(1)

    def compile_parts(self) -> None:
        """The cells are fused already, and the whole loop would be compiled for each length."""
        turn_and_look = torch.compile(self.turn_and_look, dynamic=True)
        self.turn_and_look = turn_and_look  # type: ignore[method-assign]
        self.look = torch.compile(self.look, dynamic=False)  # type: ignore[method-assign]


class Transformer(torch_decoders.Transformer):
    dropout = 0.0

    def states(self, vectors: Tensor, grids: Tensor, words: Tensor) -> Tensor:
        linear, width = nn.functional.linear, words.shape[2]
        x = words + self.positions.weight[: len(words), None] + for_each_caption(vectors, words)
        x = x.transpose(0, 1).contiguous()
        for layer in self.layers:
            own, cross = layer.self_attn, layer.multihead_attn
            parts = linear(layer.norm1(x), own.in_proj_weight, own.in_proj_bias)
            query, key, value = parts.chunk(3, 2)
            x = self.join(x, own.out_proj(attend(query, key, value, own.num_heads, causal=True)))

            weight, bias = cross.in_proj_weight, cross.in_proj_bias
            query = linear(layer.norm2(x), weight[:width], bias[:width]).view(len(grids), -1, width)
            key, value = linear(grids, weight[width:], bias[width:]).chunk(2, 2)
            x = self.join(x, cross.out_proj(attend(query, key, value, cross.num_heads)).view_as(x))
            x = self.join(x, layer.linear2(layer.linear1(layer.norm3(x)).relu()))
        states: Tensor = self.norm(x)
        return states.transpose(0, 1)

    def join(self, x: Tensor, branch: Tensor) -> Tensor:
        return x + nn.functional.dropout(branch, self.dropout)

    def compile_parts(self) -> None:
        self.states = torch.compile(self.states, dynamic=True)  # type: ignore[method-assign]


def make_decoder(options: argparse.Namespace) -> Lstm | UpDown | Transformer:
    classes, width = options.vocab_size + 1, options.input_encoding_size
    if options.decoder == "attention":
        return UpDown(classes, width, options.rnn_size)
    if options.decoder == "lstm":
        lstm = Lstm(classes, width, options.rnn_size, options.num_layers or 1)
        lstm.lstm.dropout = options.drop_prob_lm if options.num_layers > 1 else 0.0
        return lstm
    transformer = Transformer(
        classes,
        width,
        heads=options.num_heads,
        inner=options.feedforward_size or 4 * width,
        layers=options.num_layers or 3,
        positions=options.max_positions or USUAL_POSITIONS,
    )
    transformer.dropout = options.transformer_dropout
    return transformer
