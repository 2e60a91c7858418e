"""SmolVLM in transformers and PEFT, for scripts/bench_smolvlm.py. It prints lines of JSON."""

import argparse
import csv
import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from PIL import Image
from torch import Tensor

from lib.cuda_graphs import capture
from lib.torch_precision import cpu_has_bf16, half_type

IGNORED = -100
Step = Callable[[], Tensor]


class Peer:
    def __init__(self, name: str, prompt: str, device: str) -> None:
        self.device = torch.device(device)
        rounds = self.device.type == "cuda" or cpu_has_bf16()
        self.real = half_type(self.device) if rounds else torch.float32
        self.processor = transformers.AutoProcessor.from_pretrained(name)
        self.processor.image_processor.do_image_splitting = False
        model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=self.real)
        self.model = model.to(self.device)
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
        self.prompt = self.processor.apply_chat_template([turn], add_generation_prompt=True)

    def inputs(self, files: list[Path]) -> transformers.BatchFeature:
        images = [[Image.open(file).convert("RGB")] for file in files]
        found = self.processor(text=[self.prompt] * len(files), images=images, return_tensors="pt")
        inputs: transformers.BatchFeature = found.to(self.device, self.real)
        return inputs

    def tower(self, files: list[Path], *, compiled: bool) -> Step:
        pixels = self.inputs(files).pixel_values[:, 0]
        net = self.model.model
        if compiled:
            for layer in net.vision_model.encoder.layers:
                layer.compile(dynamic=False)
        return lambda: net.connector(net.vision_model(pixels).last_hidden_state)

    def caption(self, files: list[Path], batch_size: int) -> None:
        for first in range(0, len(files), batch_size):
            inputs = self.inputs(files[first : first + batch_size])
            ids = self.model.generate(**inputs, max_new_tokens=512)[:, inputs.input_ids.shape[1] :]
            for text in self.processor.batch_decode(ids, skip_special_tokens=True):
                print(json.dumps({"caption": text.strip()}), flush=True)

    def seconds_per_token(self, file: Path, tokens: int) -> float:
        inputs = self.inputs([file])
        times: list[float] = []

        def note_time(_ids: Tensor, scores: Tensor) -> Tensor:
            times.append(time.perf_counter())
            return scores

        self.model.generate(
            **inputs, min_new_tokens=tokens, max_new_tokens=tokens, logits_processor=[note_time]
        )
        return (times[-1] - times[0]) / (tokens - 1)


class Training:
    """Three ways to take the same step, on some pictures with all their captions."""

    def __init__(self, peer: Peer, captions: Path) -> None:
        import peft  # Captioning would pay for this import.

        with captions.open(newline="", encoding="utf-8") as file:
            rows = itertools.groupby(csv.DictReader(file), lambda row: row["image"])
            texts = {name: [row["caption"] for row in own] for name, own in rows}
        self.inputs = peer.inputs([Path(name) for name in texts])
        tokenizer = peer.processor.tokenizer
        self.answers = [
            [tokenizer(f" {text}<end_of_utterance>").input_ids for text in own]
            for own in texts.values()
        ]
        self.prefix: list[int] = self.inputs.input_ids[0].tolist()
        self.net = peer.model
        with torch.no_grad():
            found = self.net.get_image_features(self.inputs.pixel_values)
        self.features = torch.stack(list(found.pooler_output))
        layers = r".*text_model.*\.(q|k|v|o|gate|up|down)_proj"
        peft.get_peft_model(self.net, peft.LoraConfig(r=16, lora_alpha=16, target_modules=layers))
        self.trained = [p for p in self.net.train().parameters() if p.requires_grad]
        self.device, self.real = peer.device, peer.real
        on_gpu = self.device.type == "cuda"
        self.optimizer = torch.optim.AdamW(self.trained, 1e-5, fused=True, capturable=on_gpu)
        self.scaler = torch.GradScaler(enabled=self.real == torch.float16)

    def embed(self, ids: Tensor, features: Tensor) -> Tensor:
        ids = ids.to(self.device)
        is_image = (ids == self.net.config.image_token_id)[..., None]
        rows: Tensor = self.net.get_input_embeddings()(ids).masked_scatter(is_image, features)
        return rows

    def repeated(self, *, from_pixels: bool) -> Step:
        """Each caption is a row of the batch, with a copy of its picture and its prompt."""
        owners = [i for i, own in enumerate(self.answers) for _ in own]
        answers = [answer for own in self.answers for answer in own]
        ids = padded([self.prefix + answer for answer in answers], 0)
        labels = padded([[IGNORED] * len(self.prefix) + answer for answer in answers], IGNORED)
        inputs = {"inputs_embeds": self.embed(ids, self.features[owners])}
        if from_pixels:
            inputs = {"input_ids": ids, "pixel_values": self.inputs.pixel_values[owners]}
        return lambda: self.net(**inputs, labels=labels, use_cache=False).loss

    def shared(self) -> Step:
        """A picture's captions follow one prefix, and only their logits are computed."""
        before = len(self.prefix)
        ids, parts, positions, rows, targets = [], [], [], [], []
        for image, own in enumerate(self.answers):
            ids.append(list(self.prefix))
            parts.append([0] * before)
            positions.append(list(range(before)))
            for part, answer in enumerate(own, 1):
                count, start = len(answer) - 1, len(ids[-1])
                rows += [(image, i) for i in (before - 1, *range(start, start + count))]
                targets += answer
                ids[-1] += answer[:-1]
                parts[-1] += [part] * count
                positions[-1] += range(before, before + count)
        of_row = padded(parts, -1)
        sees = (of_row[:, None] == 0) | (of_row[:, None] == of_row[:, :, None])
        inputs = {
            "inputs_embeds": self.embed(padded(ids, 0), self.features),
            "position_ids": padded(positions, 0).to(self.device),
            "attention_mask": sees.tril()[:, None].to(self.device),
        }
        places = tuple(torch.tensor(rows, device=self.device).T)
        wanted = torch.tensor(targets, device=self.device)

        def loss() -> Tensor:
            hidden = self.net.model.text_model(**inputs, use_cache=False).last_hidden_state
            return torch.nn.functional.cross_entropy(self.net.lm_head(hidden[places]), wanted)

        return loss

    def step(self, loss: Step) -> Tensor:
        self.optimizer.zero_grad()
        rounds = self.real != torch.float32
        with torch.autocast(self.device.type, self.real, enabled=rounds, cache_enabled=False):
            value = loss()
        torch.autograd.backward(self.scaler.scale(value))
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.trained, 1)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return value

    def compiled_and_graphed(self, loss: Step) -> Callable[[], object]:
        """The layers share one compilation, which keeps it short."""
        for layer in self.net.model.text_model.layers:
            layer.compile(dynamic=False)
        return capture([lambda: self.step(loss)])[0]


def print_times(work: Callable[[], object], count: int) -> None:
    for _ in range(count):
        began = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        print(json.dumps({"seconds": time.perf_counter() - began}))


def padded(rows: list[list[int]], filler: int) -> Tensor:
    longest = max(map(len, rows))
    return torch.tensor([row + [filler] * (longest - len(row)) for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    training_jobs = ["shared", "repeated", "pixels", "graphed"]
    parser.add_argument("job", choices=["caption", "token", "tower", "compiled", *training_jobs])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--prompt", required=True)
    parser.add_argument("--count", type=int, default=1, help="the batch size, tokens or steps")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    peer, job = Peer(options.model, options.prompt, options.device), options.job
    if job in training_jobs:
        training = Training(peer, options.files[0])
        is_shared = job in ("shared", "graphed")
        loss = training.shared() if is_shared else training.repeated(from_pixels=job == "pixels")
        if job == "graphed":
            print_times(training.compiled_and_graphed(loss), options.count)
        else:
            print_times(lambda: training.step(loss), options.count)
        return
    with torch.inference_mode():
        if job == "caption":
            peer.caption(options.files, options.count)
        elif job == "token":
            print(json.dumps({"seconds": peer.seconds_per_token(options.files[0], options.count)}))
        else:
            print_times(peer.tower(options.files, compiled=job == "compiled"), options.count)


if __name__ == "__main__":
    main()
