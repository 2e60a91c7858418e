"""Past each stated limit comes a refusal that names it, within a cap on memory and time."""

import json
import resource
import struct
import zlib

import h5py
import pytest
from image_files import bitmap, picture, saved, tiff, with_tiff_tags
from lua_files import field


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (700 << 20, 700 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


def png_of_size(width, height):
    whole = saved(picture(8, 8), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + whole[24:29]
    return whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]


def jpeg_of_many_scans():
    whole = saved(picture(8, 8).convert("L"), "JPEG", progressive=True)
    first = whole.index(b"\xff\xda")
    second = whole.index(b"\xff\xc4", first)
    return whole[:first] + whole[first:second] * 600 + whole[second:]


def tiled_tiff(**tags):
    return with_tiff_tags(tiff(picture(8, 8), tile=(16, 16)), **tags)


def heif_of_size(kind, width, height):
    whole = saved(picture(64, 64).convert("RGB"), kind)
    at = whole.index(b"ispe") + 8
    return whole[:at] + struct.pack(">II", width, height) + whole[at + 8 :]


def heic_whose_grid_is_larger_than_declared():
    whole = saved(picture(128, 128).convert("RGB"), "HEIF", tile_size=64)
    rows_and_columns = b"\0\0\1\1"
    grid = rows_and_columns + struct.pack(">HH", 128, 128)
    return whole.replace(grid, rows_and_columns + struct.pack(">HH", 30_000, 30_000))


IMAGES = {
    "png": (png_of_size(60_000, 60_000), "limit is 250 million"),
    "thin_png": (png_of_size(2_000_000, 1), "on a side"),
    "png_beyond_memory": (png_of_size(15_800, 15_800), "not enough memory"),
    "gif": (b"GIF89a\xff\xff\xff\xff" + saved(picture(8, 8).convert("L"), "GIF")[10:], "limit"),
    "bmp": (bitmap(2**31 - 1, -(2**31), 24, 0, b"", b""), "limit"),
    "short_bmp": (bitmap(15_000, 15_000, 24, 0, b"", b""), "cut short"),
    "ppm": (b"P6 4000000000 4000000000 255 ", "limit"),
    "short_ppm": (b"P3 15000 15000 255 1 2 3", "cut short"),
    "scans": (jpeg_of_many_scans(), "limit of 500"),
    "tiff": (tiled_tiff(ImageWidth=16_000, ImageLength=16_000), "limit is 250 million"),
    "tiles": (tiled_tiff(TileWidth=32_768, TileLength=32_768), "in whole tiles"),
    "heic": (heif_of_size("HEIF", 20_000, 20_000), "limit is 250 million"),
    "avif": (heif_of_size("AVIF", 20_000, 20_000), "limit is 250 million"),
    "grid": (heic_whose_grid_is_larger_than_declared(), "exceeds the maximum"),
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image(limn, name):
    contents, reason = IMAGES[name]
    (limn.folder / "bad.jpg").write_bytes(contents)
    picture(8, 8).save(limn.folder / "good.png")
    (limn.folder / "a.csv").write_text("bad.jpg,a cat\ngood.png,a dog\n")
    flags = ["--captions=a.csv", "--num_val=0", "--word_count_threshold=0", "--threads=1", "--json"]
    summary = json.loads(limn.run("prepro", *flags, preexec_fn=cap).stdout)
    assert summary["images"] == 1
    assert reason in summary["skipped"][0]["reason"]


TEXTS = {
    "nesting": (b"[" * 10_000_000, "limit of 64"),
    "caption": (b"image,caption\na.jpg," + b"word " * 2_000_000, "limit is 20000"),
    "json_caption": (b'[{"id": 1, "captions": ["' + b"a" * 9_000_000 + b'"]}]', "limit is 20000"),
    "cells": (b"image,caption\na.jpg,a" + b",a" * 2_000_000, "limit of 1000"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_of_captions(limn, name):
    contents, reason = TEXTS[name]
    (limn.folder / "a").write_bytes(contents)
    done = limn.run("prepro", "--captions=a", "--num_val=0", status=1, preexec_fn=cap)
    assert reason in done.stderr


def test_an_enormous_or_endless_file_of_captions(limn):
    with (limn.folder / "a").open("wb") as file:
        file.truncate(5 << 30)
    for name, reason in (("a", "limit for a text file"), ("/dev/zero", "device")):
        done = limn.run("prepro", "--captions", name, "--num_val=0", status=1, preexec_fn=cap)
        assert reason in done.stderr


def nested_tables(depth):
    return b"".join(struct.pack("<iii", 3, number + 1, 1) for number in range(depth))


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


STORAGE = struct.pack("<iii3si18s", 4, 1, 3, b"V 1", 18, b"torch.FloatStorage")
WEIGHTS = {
    "t7_depth": (nested_tables(100_000), "limit of 2000"),
    "t7_values": (struct.pack("<iii", 3, 1, 2**31 - 1) + bytes(17_000_000), "limit of 4000000"),
    "t7_storage": (STORAGE + struct.pack("<q", 2**62), "cut short"),
    "caffe_blob": (field(100, field(7, field(1, 2**31 - 1) + field(5, bytes(4)))), "declared as"),
    "caffe_blobs": (
        field(100, field(7, field(7, field(1, 1)) + field(5, bytes(4)))) * 200_000,
        "limit",
    ),
    "header": (struct.pack("<Q", 2**31) + b"{}", "limit is 100000000"),
    "header_nesting": (safetensors(b'{"a":' * 1_000_000), "limit of 64"),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_a_file_of_weights(limn, name):
    contents, reason = WEIGHTS[name]
    limn.prepare_shapes()
    (limn.folder / "a").write_bytes(contents)
    flag = "--cnn_model" if name.startswith("caffe") else "--start_from"
    assert reason in limn.train(flag, "a", cnn=[], status=1, preexec_fn=cap).stderr


@pytest.mark.parametrize(
    ("name", "shape", "options", "reason"),
    [
        ("labels", (2**40, 16), {"chunks": (1, 16), "fillvalue": 1}, "limit is 4000000000"),
        ("labels", (2**27, 16), {"chunks": (2**27, 16), "compression": "gzip"}, "chunks have"),
        ("images", (20, 3, 2**20, 2**20), {"chunks": True}, "1 to 4096"),
    ],
)
def test_an_hdf5_file(limn, name, shape, options, reason):
    limn.prepare_shapes()
    with h5py.File(limn.folder / "data.h5", "a") as data:
        del data[name]
        data.create_dataset(name, shape, "u1", **options)
    assert reason in limn.train(status=1, preexec_fn=cap).stderr
