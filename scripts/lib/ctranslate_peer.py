"""Runs a limn translator in CTranslate2, for scripts/bench_translate.py."""

import base64
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import sentencepiece
from ctranslate2.specs import TransformerSpec
from ctranslate2.specs.attention_spec import MultiHeadAttentionSpec
from ctranslate2.specs.common_spec import LayerNormSpec, LinearSpec
from safetensors.numpy import load_file

from lib.torch_translator import sinusoids


def tokenizer_of(metadata: Mapping[str, Any]) -> sentencepiece.SentencePieceProcessor:
    model = base64.b64decode(metadata["sentencepiece"])
    return sentencepiece.SentencePieceProcessor(model_proto=model)


def convert(checkpoint: Path, metadata: Mapping[str, Any], folder: Path) -> None:
    weights, sizes = load_file(checkpoint), metadata["architecture"]

    def set_linear(part: LinearSpec, *names: str) -> None:
        part.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
        part.bias = np.concatenate([weights[f"{name}.bias"] for name in names])

    def set_norm(part: LayerNormSpec, name: str) -> None:
        part.gamma, part.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def set_attention(part: MultiHeadAttentionSpec, name: str, products: list[list[str]]) -> None:
        set_norm(part.layer_norm, f"{name}_norm")
        for linear, layers in zip(part.linear, [*products, ["output"]], strict=True):
            set_linear(linear, *(f"{name}_attention.{layer}" for layer in layers))

    is_pre = sizes["layer_norm"] == "pre"
    layers = sizes["encoder_layers"], sizes["num_layers"]
    spec = TransformerSpec.from_config(layers, sizes["num_heads"], pre_norm=is_pre)
    table = weights["embedding.weight"]
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = table
    spec.decoder.projection.weight = table
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = sinusoids(4096, table.shape[1]).float().numpy()
        if is_pre:
            set_norm(stack.layer_norm, f"{side}.norm")
        for index, layer in enumerate(stack.layer):
            name = f"{side}.layers.{index}"
            set_attention(layer.self_attention, f"{name}.self", [["query", "key", "value"]])
            if side == "decoder":
                set_attention(layer.attention, f"{name}.cross", [["query"], ["key", "value"]])
            set_norm(layer.ffn.layer_norm, f"{name}.feedforward_norm")
            set_linear(layer.ffn.linear_0, f"{name}.expand")
            set_linear(layer.ffn.linear_1, f"{name}.contract")
    pieces = tokenizer_of(metadata).id_to_piece(list(range(len(table))))
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.add_source_eos = True
    spec.validate()
    spec.optimize()
    spec.save(str(folder))


class Peer:
    def __init__(self, folder: Path, metadata: Mapping[str, Any], lines: list[str]) -> None:
        self.folder, self.lines, self.tokenizer = folder, lines, tokenizer_of(metadata)
        self.length_penalty = metadata["settings"]["length_penalty"]

    def translate(
        self, precision: str, beam_size: int, workers: int, threads: int, batch_size: int
    ) -> tuple[float, list[str]]:
        """Returns the seconds, without loading the model, and the translations."""
        model = ctranslate2.Translator(
            str(self.folder),
            compute_type=precision,
            inter_threads=workers,
            intra_threads=threads // workers,
        )
        began = time.perf_counter()
        sources = self.tokenizer.encode(self.lines, out_type=str)
        results = model.translate_batch(
            sources,
            max_batch_size=batch_size,
            beam_size=beam_size,
            length_penalty=self.length_penalty,
            max_decoding_length=3 * max(map(len, sources)) + 10,
        )
        texts = [self.tokenizer.decode(result.hypotheses[0]) for result in results]
        return time.perf_counter() - began, texts
