#!/usr/bin/env python3
"""Writes data/fixtures/smolvlm: a tiny random SmolVLM, an adapter for it, and a tiny SigLIP.

transformers and PEFT save them, and expected.safetensors has what those two compute from them in
float64. It also has a sample of what the real SmolVLM-256M and SigLIP make of one picture.
tests/train/smolvlm_test.cpp holds limn to it all.

Needs torch, torchvision, transformers, peft and Pillow, and downloads two models.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import peft
import tokenizers
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor
from transformers import BatchFeature
from transformers import Idefics3Processor as Processor
from transformers import PreTrainedModel as Model

OUTPUT = Path(__file__).resolve().parent.parent / "data/fixtures/smolvlm"
REAL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
REAL_SIGLIP = "google/siglip-base-patch16-224"
END = "<end_of_utterance>"
TEMPLATE = (
    "<|im_start|>{% for message in messages %}{{message['role'] | capitalize}}"
    "{% if message.content[0].type == 'image' %}{{':'}}{% else %}{{': '}}{% endif %}"
    "{% for line in message.content %}{% if line.type == 'text' %}{{line['text']}}"
    "{% else %}{{ '<image>' }}{% endif %}{% endfor %}" + END + "\n{% endfor %}"
    "{% if add_generation_prompt %}{{ 'Assistant:' }}{% endif %}"
)
TEXTS = [
    "A red square's left of 2 blue circles, isn't it?",
    "a green triangle above a yellow circle and a small purple square",
    "User: What is happening in this image? Answer in one short sentence.\n\nAssistant:",
    "Größe 42,50 €  \t zwölf Äpfel",
    "黄色的圆形在红色的方形旁边。",
    "Красный квадрат ٣ مربعات 🐕",
]
PROMPT = "What is this?"
# Each answer's picture, prompt and caption. The second shares only a part of its prompt.
ANSWERS = [
    (0, PROMPT, "A red square."),
    (0, "What colour is it?", "Red"),
    (0, PROMPT, "a small square above 2 circles"),
    (1, PROMPT, "Größe 42"),
]
STEPS = 6


def picture(index: int) -> Image.Image:
    """Tests make the same from this formula, so no file holds it."""
    width, height = (50, 37) if index == 0 else (21, 45)
    y, x, c = np.indices((height, width, 3))
    return Image.fromarray(((x * x // 7 + (3 + index) * y + 60 * c) % 256).astype(np.uint8))


def make_processor() -> Processor:
    grid = [f"<row_{r}_col_{c}>" for r in range(1, 7) for c in range(1, 7)]
    special = ["<|im_start|>", "<global-img>", *grid, "<fake_token_around_image>", "<image>", END]
    pre = tokenizers.pre_tokenizers
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE())
    bpe.pre_tokenizer = pre.Sequence(
        [pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)]
    )
    bpe.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=440, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    bpe.train_from_iterator([*TEXTS, *["\n\n"] * 9], trainer)
    bpe.add_special_tokens(special)
    images = transformers.Idefics3ImageProcessor(
        size={"longest_edge": 64}, max_image_size={"longest_edge": 16}
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=bpe, pad_token=END)
    return transformers.Idefics3Processor(
        images, tokenizer, image_seq_len=4, chat_template=TEMPLATE
    )


def disturb(model: torch.nn.Module) -> None:
    """Gains of 1 and biases of 0 would hide mistakes, and so would the publishers' tiny weights."""
    for values in model.parameters():
        if values.requires_grad:
            spread = 0.7 / values[0].numel() ** 0.5 if values.dim() > 1 else 0.1
            values.data += spread * torch.randn_like(values)


TOWER = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
TOWER |= {"num_attention_heads": 2, "image_size": 16, "patch_size": 4}


def make_model(processor: Processor) -> Model:
    decoder = {"model_type": "llama", "hidden_size": 32, "intermediate_size": 48}
    decoder |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    decoder |= {"vocab_size": len(processor.tokenizer), "rope_theta": 500, "rms_norm_eps": 1e-3}
    config = transformers.Idefics3Config(
        vision_config=TOWER,
        text_config=decoder,
        scale_factor=2,
        image_token_id=processor.image_token_id,
        pad_token_id=None,
    )
    model = transformers.Idefics3ForConditionalGeneration(config).eval()
    disturb(model)
    model.bfloat16().save_pretrained(OUTPUT / "model")
    processor.save_pretrained(OUTPUT / "model")
    # The conversion has rounded the rotary frequencies too, so the model is loaded anew.
    return type(model).from_pretrained(OUTPUT / "model", dtype=torch.float64)


def inputs_for(
    processor: Processor, index: int, prompt: str, answer: str = "", *, tiles: bool = False
) -> BatchFeature:
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
    text = processor.apply_chat_template([turn], add_generation_prompt=True)
    more = {"do_image_splitting": tiles, "return_tensors": "pt"}
    return processor(
        text=text + (f" {answer}{END}" if answer else ""), images=[picture(index)], **more
    )


def greedy_logits(model: Model, inputs: BatchFeature, steps: int = STEPS) -> Tensor:
    """Each step's logits, when the likeliest token follows."""
    found = model.generate(
        **inputs.to(model.dtype),
        max_new_tokens=steps,
        eos_token_id=None,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return torch.cat(found.logits)


def loss_and_gradients(model: Model, processor: Processor, prefix: str) -> dict[str, Tensor]:
    """Each answer is read with a copy of its picture and its prompt."""
    losses = []
    for index, prompt, answer in ANSWERS:
        before = inputs_for(processor, index, prompt).input_ids.shape[1]
        inputs = inputs_for(processor, index, prompt, answer).to(torch.float64)
        logits = model(**inputs).logits[0, before - 1 : -1]
        targets = inputs.input_ids[0, before:]
        losses.append(torch.nn.functional.cross_entropy(logits, targets, reduction="none"))
    model.zero_grad()
    torch.autograd.backward(torch.cat(losses).mean())
    found = {f"{prefix}.losses": torch.cat(losses)}
    for name, values in model.named_parameters():
        if values.requires_grad:
            published = name.removeprefix("base_model.model.").replace(".default", "")
            found[f"{prefix}.{published}"] = values.grad
    return found


def adapt(model: Model) -> Model:
    """A bare q_proj matches the tower's too, as it does in most people's adapters."""
    targets = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
    config = peft.LoraConfig(r=3, lora_alpha=2, use_rslora=True, target_modules=targets)
    adapted = peft.get_peft_model(model.float(), config)
    disturb(adapted)
    adapted.peft_config["default"].base_model_name_or_path = "model"
    adapted.save_pretrained(OUTPUT / "adapter", save_embedding_layers=False)
    (OUTPUT / "adapter/README.md").unlink()
    return adapted.double()


def siglip_features(model: Model, size: int) -> Tensor:
    """The vector, of the picture that scripts/make_architectures.py uses."""
    i = torch.arange(3 * size * size)
    x, y = i % size, i // size
    pixels = ((x * x // 7 + 3 * y + x * y // 11) % 256).view(1, 3, size, size).double()
    vector: Tensor = model.double()(pixels / 127.5 - 1).pooler_output[0]
    return vector


def make_siglip() -> Tensor:
    model = transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**TOWER)).eval()
    disturb(model)
    model.save_pretrained(OUTPUT / "siglip")
    transformers.SiglipImageProcessorPil().save_pretrained(OUTPUT / "siglip")
    return siglip_features(model, 16)


def from_real_models() -> dict[str, Tensor]:
    processor = transformers.AutoProcessor.from_pretrained(REAL_MODEL)
    model = transformers.AutoModelForImageTextToText.from_pretrained(REAL_MODEL, dtype="float32")
    siglip = transformers.SiglipVisionModel.from_pretrained(REAL_SIGLIP)
    return {
        "real.logits": greedy_logits(model, inputs_for(processor, 0, PROMPT), 3)[:, ::64],
        "real.siglip": siglip_features(siglip, 224),
    }


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(OUTPUT, ignore_errors=True)
    processor = make_processor()
    model = make_model(processor)
    tiled = inputs_for(processor, 0, PROMPT, tiles=True)
    expected = {
        "whole": greedy_logits(model, inputs_for(processor, 0, PROMPT)),
        "other": greedy_logits(model, inputs_for(processor, 1, TEXTS[0])),
        "tiled": greedy_logits(model, tiled),
        **loss_and_gradients(model, processor, "full"),
    }
    adapted = adapt(model)
    expected["adapted"] = greedy_logits(adapted, inputs_for(processor, 0, PROMPT))
    expected |= loss_and_gradients(adapted, processor, "lora")
    # A bf16 run holds the adapter rounded, so its arithmetic is judged on those weights.
    for values in adapted.parameters():
        values.data = values.data.bfloat16().double()
    expected |= loss_and_gradients(adapted, processor, "rounded")
    expected |= {"siglip": make_siglip(), **from_real_models()}
    facts = {
        "prompts": {"whole": PROMPT, "other": TEXTS[0]},
        "answers": ANSWERS,
        "ids": {text: processor.tokenizer(text).input_ids for text in TEXTS},
    }
    tensors = {name: values.detach().float().contiguous() for name, values in expected.items()}
    save_file(tensors, OUTPUT / "expected.safetensors", {"facts": json.dumps(facts)})


if __name__ == "__main__":
    main()
