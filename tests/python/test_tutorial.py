"""Runs docs/tutorial.md as it is written, with the tiny model in the place of the default one."""

import csv
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from conftest import ROOT, python, run


@pytest.mark.usefixtures("llama_cpp")
def test_the_tutorial(shapes, tmp_path, monkeypatch, port, serve):
    shutil.copytree(shapes / "images", tmp_path / "photos")
    shutil.copytree(shapes / "images", tmp_path / "holiday")
    shutil.copy(shapes / "images/000001.png", tmp_path / "photo.jpg")
    with (tmp_path / "captions.csv").open("w", newline="") as file:
        coco = json.loads((shapes / "captions.json").read_text())
        captions = {each["image_id"]: each["caption"] for each in coco["annotations"]}
        rows = [(image["file_name"], captions[image["id"]]) for image in coco["images"]]
        csv.writer(file).writerows([("image", "caption"), *rows])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")

    page = (ROOT / "docs/tutorial.md").read_text().replace("8080", str(port))
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    printed = []
    for language, code in blocks:
        if code.startswith("llama-server"):
            serve("bash", "-c", f"exec {code}")
        else:
            done = python(code) if language == "python" else run("bash", "-ec", code)
            printed.append(done.stdout)

    assert "95% interval" in "".join(printed)
    assert len(list(tmp_path.glob("holiday/*.txt"))) == len(rows)
    assert len(json.loads((tmp_path / "holiday.json").read_text())) == len(rows)
    assert (tmp_path / "served/model-q8.gguf").exists()
    assert printed[-1].strip(), "the server gives a caption"
