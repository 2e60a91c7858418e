"""Each export in the program that it is for."""

import base64
import json
import textwrap
from urllib.request import Request, urlopen

import limn
import numpy as np
import pytest
from conftest import PROMPT, command, python, run
from PIL import Image


def export(model, form, folder):
    command("convert", model, "--to", form, "--output", folder / form)
    return folder / form


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Blotches of colour, which move the tiny model more than the drawn shapes do."""
    folder = tmp_path_factory.mktemp("blotches")
    for i, colours in enumerate(np.random.default_rng(0).integers(0, 256, (20, 2, 2, 3), np.uint8)):
        Image.fromarray(colours).resize((40, 30)).save(folder / f"{i:02}.png")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def greedy(model, pictures):
    captions = [result.caption for result in model.caption(pictures, beam_size=1, max_length=20)]
    assert len(set(captions)) > 1, "the captions depend on the picture"
    return captions


def captions_of_transformers(folder, pictures, before_picture=""):
    transformers = pytest.importorskip("transformers")
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype="float32")
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}
    text = processor.apply_chat_template([turn], add_generation_prompt=True)
    text = text.replace("<image>", before_picture + "<image>")
    end = processor.tokenizer.convert_tokens_to_ids("<end_of_utterance>")
    for path in pictures:
        inputs = processor(text=text, images=[Image.open(path)], return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=20, eos_token_id=end)
        new = tokens[0, inputs["input_ids"].shape[1] :]
        yield processor.decode(new, skip_special_tokens=True).strip()


@pytest.mark.parametrize("form", ["transformers", "peft"])
def test_transformers_gives_limns_captions(tuned, pictures, greedy, tmp_path, form):
    assert list(captions_of_transformers(export(tuned, form, tmp_path), pictures)) == greedy


def test_the_model_cards_example_runs(tuned, pictures, greedy, tmp_path):
    pytest.importorskip("transformers")
    folder = export(tuned, "transformers", tmp_path)
    (folder / "photo.jpg").write_bytes(pictures[0].read_bytes())
    example = (folder / "README.md").read_text().partition("To use it:")[2]
    assert python(textwrap.dedent(example), cwd=folder).stdout.startswith(greedy[0])


def test_an_adapter_loads_back_unchanged(model, tuned, pictures, tmp_path):
    adapter = limn.load(export(tuned, "peft", tmp_path), threads=1)
    assert adapter.caption(pictures) == model.caption(pictures)


def caption_of_server(port, picture):
    """The message has no text, so the exported template must supply the prompt."""
    url = "data:image/png;base64," + base64.b64encode(picture.read_bytes()).decode()
    message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
    body = json.dumps({"messages": [message], "max_tokens": 20}).encode()
    with urlopen(Request(f"http://127.0.0.1:{port}/v1/chat/completions", body)) as answer:
        return json.load(answer)["choices"][0]["message"]["content"].strip()


@pytest.mark.usefixtures("llama_cpp")
def test_llama_cpp_gives_transformers_captions_of_the_same_input(
    tuned, pictures, tmp_path, port, serve
):
    # Pictures of the model's own size leave llama.cpp nothing to resize.
    small = [tmp_path / path.name for path in pictures]
    for path, copy in zip(pictures, small, strict=True):
        Image.open(path).resize((16, 16)).save(copy)
    # llama.cpp puts two line breaks before a picture, which limn cannot be asked to do.
    merged = export(tuned, "transformers", tmp_path)
    expected = list(captions_of_transformers(merged, small, before_picture="\n\n"))
    assert len(set(expected)) > 1

    folder = export(tuned, "gguf", tmp_path)
    model = ["-m", folder / "model.gguf", "--mmproj", folder / "mmproj.gguf", "--threads", 1]
    serve("llama-server", *model, "--port", port)
    found = [caption_of_server(port, path) for path in small]
    assert sum(a == b for a, b in zip(found, expected, strict=True)) >= 19, (found, expected)

    # On a busy machine, llama-mtmd-cli exits before its logging thread has printed the last words.
    program = ["llama-mtmd-cli", *model, "--jinja", "-n", 20, "-p", PROMPT]
    begun = [run(*program, "--image", path).stdout.strip() for path in small]
    assert sum(map(str.startswith, expected, begun)) >= 19, (begun, expected)
    assert len(set(begun) & set(expected)) > 1
