"""Writes data/fixtures/fuzz, the valid files that the fuzzers start from. It needs build/limn."""

import json
import tempfile
from pathlib import Path

import numpy as np
from colour_profiles import P3, rgb_profile
from conftest import Limn
from image_files import every_kind, picture, saved, tiff
from lua_files import Captioner, caffemodel, draw_cnn, torch7
from safetensors import safe_open
from safetensors.numpy import save

TEXTS = {
    "captions/table.csv": 'Title,,\nid,image,split,caption\n1,a.jpg,val,"A ""big"", dog"\n',
    "captions/lists.csv": "Bild;Satz 1;Satz 2\r\na.jpg;Ein Hund;['a b', \"c\\n\"]\r\n",
    "captions/tokens.txt": "a.jpg#0\tA dog .\na.jpg#1  A café .\n",
    "captions/metadata.jsonl": '{"file_name": "a.jpg", "text": "A"}\n'
    '{"file": "b.png", "text": "B", "prompt": "Say"}\n',
    "captions/chat.json": '[{"images": ["a.jpg", "b.jpg"], "messages": [{"role": "user", "content":'
    ' "<image>Say"}, {"role": "assistant", "content": [{"type": "text", "text": "A"}]}]}]',
    "captions/columns.json": '{"image": {"0": "a.jpg"}, "caption": {"0": {"text": ["A", "B"]}}}',
    "captions/spaces.txt": "1001_ab a dog, running\n1002_cd a hen\n",
    "captions/coco.json": '{"images": [{"id": 1, "file_name": "a.jpg"}],'
    ' "annotations": [{"image_id": 1, "caption": "A dog."}]}',
    "captions/prepared.json": '{"ix_to_word": {"1": "a"}, "tokenizer": "char", "images":'
    ' [{"split": "val", "filepath": "x", "filename": "a.jpg", "captions": ["A"]}]}',
    "captions/results.json": '{"split": "val", "predictions": [{"image_id": 1, "caption": "a"}]}',
    "words/english.txt": "Mr. O'Neil's 2 1/2 t-shirts (isn't it?) cost $5.50, a.m. <unk> a@b.c :)",
    "words/scripts.txt": "ΣΚΥΛΟΣ Straße \uff44og e\u0301 一只狗。 ที่ 👩‍👩‍👧 \u200fכלב",
}


def without_checksum(checkpoint):
    """So that mutations get past it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.t7").write_bytes(checkpoint)
        Limn(folder).run("convert", "a.t7")
        with safe_open(folder / "a.safetensors", "np") as file:
            facts = json.loads(file.metadata()["limn"])
            tensors = {key: file.get_tensor(key) for key in file.offset_keys()}
    del facts["checksum"]
    return save(tensors, {"limn": json.dumps(facts)})


def main():
    files = {name: text.encode() for name, text in TEXTS.items()}
    files["captions/utf16.tsv"] = "a.jpg\tA café\n".encode("utf-16")
    for name, contents in every_kind(5, 3).items():
        if not name.startswith("turned") or name.startswith("turned6"):
            files[f"image/{name.lower()}"] = contents
    small = picture(5, 3)
    files["image/profile.jpeg"] = saved(
        small.convert("RGB"), "JPEG", icc_profile=rgb_profile(P3, points=4)
    )
    files["image/deep.tiff"] = tiff(np.asarray(small, "u2") * 16, photometric="rgb")
    files["image/rgba.heif"] = saved(small, "HEIF")
    files["image/rgba.avif"] = saved(small, "AVIF")
    checkpoint = torch7(Captioner(["a", "b"], channels=2, encoding=2, units=1).checkpoint("Cuda"))
    files["torch7/model.t7"] = checkpoint
    files["safetensors/model.safetensors"] = without_checksum(checkpoint)
    for version in range(3):
        layers = draw_cnn(np.random.default_rng(1), channels=2)
        files[f"caffe/v{version}.caffemodel"] = caffemodel(layers, version)
    for name, contents in files.items():
        path = Path(__file__).resolve().parents[2] / "data/fixtures/fuzz" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)


if __name__ == "__main__":
    main()
