import io
import json

import h5py
import numpy as np
from image_files import every_kind
from PIL import Image, ImageOps


def prepare(limn, files):
    """Every file is called .jpg, and has its caption beside it."""
    (limn.folder / "photos").mkdir()
    for name, contents in files.items():
        (limn.folder / f"photos/{name}.jpg").write_bytes(contents)
        (limn.folder / f"photos/{name}.txt").write_text("a picture")
    flags = ["--images_root=photos", "--num_val=0", "--image_size=48"]
    return limn.json("prepro", *flags, "--word_count_threshold=0")


def test_every_kind_has_pillows_pixels(limn):
    files = every_kind()
    summary = prepare(limn, files)
    assert summary["skipped"] == []
    assert summary["conversions"]["turned"] == 9
    assert summary["conversions"]["CMYK"] == 1
    with h5py.File(limn.folder / "data.h5") as data:
        stored = data["images"][:].transpose(0, 2, 3, 1)
    for entry, pixels in zip(limn.read("data.json")["images"], stored, strict=True):
        name = entry["file_path"].removesuffix(".jpg")
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(files[name]))).convert("RGB")
        expected = np.asarray(upright.resize((48, 48), Image.Resampling.BILINEAR))
        assert np.array_equal(pixels, expected), name


def test_a_cut_file_of_any_kind_is_named_and_costs_nothing_else(limn):
    whole = every_kind()
    cut = {f"cut_{name}": contents[: len(contents) // 3] for name, contents in whole.items()}
    summary = prepare(limn, whole | cut | {"empty": b"", "page": b"<html>", "tiff": b"II*\0..."})
    assert summary["images"] == len(whole)
    reasons = {entry["file"].removesuffix(".jpg"): entry["reason"] for entry in summary["skipped"]}
    assert set(reasons) == {*cut, "empty", "page", "tiff"}
    assert "TIFF" in reasons["tiff"]
    for kind in ("JPEG", "PNG", "WEBP", "BMP", "PPM"):
        assert "cut short" in reasons[f"cut_RGB.{kind}"]


def test_caption_and_eval_see_the_pixels_that_prepro_stored(limn):
    prepare(limn, every_kind())
    limn.train("--max_iters=0", "--val_images_use=0")
    flags = ["--model=model_id.safetensors", "--sample_max=0", "--temperature=1e-3"]
    stored = limn.json("eval", *flags, "--split=train", "--image_root=photos")["predictions"]
    files = [f"photos/{entry['file_name']}" for entry in stored]
    lines = limn.run("caption", *flags, "--json", *files).stdout.splitlines()
    assert [json.loads(line)["caption"] for line in lines] == [e["caption"] for e in stored]
    for number in range(1, len(stored) + 1):
        assert Image.open(limn.folder / f"vis/imgs/img{number}.jpg").format != "PPM"
