import io
import json
import re
import struct
import subprocess

import h5py
import numpy as np
import pytest
from colour_profiles import P3, SRGB, cmyk_profile, grey_profile, rgb_profile
from conftest import PROGRAM
from image_files import (
    bitmap,
    every_kind,
    heif_kinds,
    picture,
    saved,
    tiff,
    with_png_chunk,
    with_tiff_tags,
)
from PIL import Image, ImageCms, ImageOps

SIZE = 48
RGBA = picture(SIZE, SIZE)
RGB = RGBA.convert("RGB")


def prepare(limn, files):
    """Every file is called .jpg, and has its caption beside it."""
    (limn.folder / "photos").mkdir()
    for number, (name, contents) in enumerate(files.items()):
        (limn.folder / f"photos/{name}.jpg").write_bytes(contents)
        (limn.folder / f"photos/{name}.txt").write_text(f"picture number {number}")
    flags = ["--images_root=photos", "--num_val=0", f"--image_size={SIZE}", "--json"]
    done = limn.run("prepro", *flags, "--word_count_threshold=0")
    for line in done.stderr.splitlines():
        assert re.match(r"\d\d:\d\d:\d\d ", line), "a library wrote to stderr"
    return json.loads(done.stdout)


def refusals(summary):
    return {entry["file"].removesuffix(".jpg"): entry["reason"] for entry in summary["skipped"]}


def expect_pictures(limn, cases, tolerance=0):
    """`cases` maps a name to a file's contents and the picture that a viewer shows."""
    summary = prepare(limn, {name: contents for name, (contents, _) in cases.items()})
    assert summary["skipped"] == []
    with h5py.File(limn.folder / "data.h5") as data:
        stored = data["images"][:].transpose(0, 2, 3, 1).astype(int)
    errors = {}
    for entry, pixels in zip(limn.read("data.json")["images"], stored, strict=True):
        name = entry["file_path"].removesuffix(".jpg")
        expected = cases[name][1].convert("RGB").resize((SIZE, SIZE), Image.Resampling.BILINEAR)
        errors[name] = abs(pixels - np.asarray(expected)).max()
    assert errors.keys() == cases.keys()
    assert {name: error for name, error in errors.items() if error > tolerance} == {}
    return summary["conversions"]


def opened(contents):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(contents)))


def on_white(image):
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def in_srgb(image, profile):
    source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
    mode = "RGBA" if image.mode == "RGBA" else "RGB"
    return ImageCms.profileToProfile(image, source, target, outputMode=mode)


def test_every_kind_has_pillows_pixels(limn):
    cases = {name: (file, on_white(opened(file))) for name, file in every_kind().items()}
    # Pillow writes alpha in a BMP, but does not read it back.
    cases["RGBA.BMP"] = (cases["RGBA.BMP"][0], cases["RGBA.PNG"][1])
    conversions = expect_pictures(limn, cases)
    assert (conversions["turned"], conversions["CMYK"]) == (16, 2)


def test_heic_and_avif_are_upright_and_on_white(limn):
    cases = {name: (file, on_white(opened(file))) for name, file in heif_kinds().items()}
    assert cases["turned6.HEIF"][1].getpixel((0, 0)) != cases["RGB.HEIF"][1].getpixel((0, 0))
    expect_pictures(limn, cases, tolerance=2)


def test_a_drawing_in_alpha_is_black_on_white(limn):
    ink = RGBA.getchannel("A")
    drawing = Image.merge("RGBA", [Image.new("L", ink.size)] * 3 + [ink])
    kinds = {"PNG": {}, "WEBP": {"lossless": True}, "TIFF": {}, "BMP": {}}
    files = {kind: saved(drawing, kind, **options) for kind, options in kinds.items()}
    files["deep"] = tiff(np.asarray(drawing, "u2") * 257, photometric="rgb")
    masks = struct.pack("<4I", 0xFF << 24, 0xFF << 16, 0xFF << 8, 0xFF)
    files["masks"] = bitmap(SIZE, -SIZE, 32, 6, masks, np.asarray(drawing)[..., ::-1].tobytes())
    cases = {name: (file, ImageOps.invert(ink)) for name, file in files.items()}
    cases["unused_byte"] = (bitmap(SIZE, -SIZE, 32, 0, b"", RGB.tobytes("raw", "BGRX")), RGB)
    assert expect_pictures(limn, cases)["alpha"] == len(files)


def test_premultiplied_alpha_is_not_applied_twice(limn):
    stored = np.frombuffer(RGBA.convert("RGBa").tobytes(), "u1").reshape(SIZE, SIZE, 4)
    file = tiff(stored, photometric="rgb", extrasamples=["assocalpha"])
    expect_pictures(limn, {"tiff": (file, on_white(RGBA))}, tolerance=1)


def test_what_a_first_frame_leaves_uncovered_is_white(limn):
    frame = saved(Image.new("L", (SIZE, 20)), "GIF")
    expected = Image.new("L", (SIZE, SIZE), 255)
    expected.paste(0, (0, 0, SIZE, 20))
    expect_pictures(limn, {"gif": (frame[:8] + bytes([SIZE]) + frame[9:], expected)})


def test_a_profile_is_applied(limn):
    cases = {}
    for image, profile, kinds in (
        (RGB, rgb_profile(P3), ("JPEG", "PNG", "WEBP", "TIFF")),
        (RGBA, rgb_profile(SRGB, lambda value: value**1.8), ("PNG",)),
        (RGB.quantize(), rgb_profile(P3), ("PNG", "TIFF")),
        (RGB.convert("L"), grey_profile(), ("JPEG", "PNG", "TIFF")),
        (Image.merge("CMYK", RGBA.split()), cmyk_profile(), ("JPEG", "TIFF")),
    ):
        for kind in kinds:
            file = saved(image, kind, icc_profile=profile)
            stored = opened(file).convert("RGB" if image.mode == "P" else image.mode)
            shown = on_white(in_srgb(stored, profile))
            assert abs(np.asarray(shown, int) - np.asarray(on_white(stored))).max() > 10
            cases[f"{image.mode}.{kind}"] = (file, shown)
    # Pillow has its own version of Little CMS.
    assert expect_pictures(limn, cases, tolerance=1)["profile"] == len(cases)


def test_heic_and_avif_have_their_profiles_or_primaries_applied(limn):
    pale = Image.blend(RGB, Image.new("RGB", RGB.size, "grey"), 0.6).resize((64, 64))
    p3 = rgb_profile(P3)
    nclx = {"save_nclx_profile": True, "matrix_coefficients": 6, "full_range_flag": 1}
    heic = {"quality": 95, "chroma": 444}
    files = {
        "icc.HEIF": (saved(pale, "HEIF", icc_profile=p3, **heic), p3),
        "icc.AVIF": (saved(pale, "AVIF", icc_profile=p3, subsampling="4:4:4", speed=10), p3),
    }
    for name, primaries, transfer, profile in (
        ("p3", 12, 13, p3),
        ("linear", 1, 8, rgb_profile(SRGB, lambda value: value)),
    ):
        colours = {"color_primaries": primaries, "transfer_characteristics": transfer}
        files[name] = (saved(pale, "HEIF", **heic, **nclx, **colours), profile)
    cases = {name: (file, in_srgb(opened(file), icc)) for name, (file, icc) in files.items()}
    assert expect_pictures(limn, cases, tolerance=3)["profile"] == len(cases)


def test_an_srgb_or_broken_profile_changes_nothing(limn):
    profiles = {
        "little_cms": ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        "table": rgb_profile(SRGB, points=1024),
        "coarse": rgb_profile(SRGB, points=42),
        "cut": rgb_profile(P3)[:300],
        "noise": bytes(range(256)),
        "for_other_colours": cmyk_profile(),
    }
    cases = {}
    for name, profile in profiles.items():
        for kind in ("JPEG", "PNG", "TIFF"):
            file = saved(RGB, kind, icc_profile=profile)
            cases[f"{name}.{kind}"] = (file, opened(saved(RGB, kind)))
    assert expect_pictures(limn, cases) == {}


def test_a_16_bit_file_is_scaled_from_its_real_depth(limn):
    ramp = np.linspace(0, 1, SIZE * SIZE).reshape(SIZE, SIZE)
    cases = {}

    def pgm(samples, most):
        return f"P5 {SIZE} {SIZE} {most}\n".encode() + samples.astype(">u2").tobytes()

    def shown(samples, white):
        return Image.fromarray(np.round(samples / white * 255).astype("u1"))

    # A picture is never brightened by more than the step to the next of 8, 10 and 12 bits.
    for brightest, white in (
        (0, 255),
        (9, 255),
        (255, 255),
        (256, 1023),
        (1100, 4095),
        (4095, 4095),
    ):
        samples = np.round(ramp * brightest).astype("u2")
        for kind, file in {
            "png": saved(Image.fromarray(samples), "PNG"),
            "tiff": tiff(samples, byteorder=">"),
            "rgb_tiff": tiff(np.dstack([samples] * 3), photometric="rgb", tile=(32, 32)),
            "planes": tiff([samples] * 3, photometric="rgb", planarconfig="separate"),
            "pgm": pgm(samples, 65535),
        }.items():
            cases[f"{brightest}.{kind}"] = (file, shown(samples, white))
    for brightest in (4096, 65535):
        samples = np.round(ramp * brightest).astype("u2")
        expected = Image.fromarray((samples >> 8).astype("u1"))
        cases[f"{brightest}.png"] = (saved(Image.fromarray(samples), "PNG"), expected)
        cases[f"{brightest}.tiff"] = (tiff(samples), expected)

    # A dark picture whose file states its depth stays dark.
    dark = np.round(ramp * 200).astype("u2")
    cases["stated.pgm"] = (pgm(dark, 4095), shown(dark, 4095))
    for name, shift, expected in (
        ("low", 0, shown(dark, 4095)),
        ("high", 4, shown(dark >> 4, 255)),
    ):
        file = saved(Image.fromarray(dark << shift), "PNG")
        cases[f"sbit_{name}"] = (with_png_chunk(file, b"sBIT", bytes([12])), expected)
    opaque = np.dstack([dark, np.full_like(dark, 65535)])
    file = tiff(opaque, photometric="minisblack", extrasamples=["unassalpha"])
    cases["opaque"] = (file, shown(dark, 255))
    expect_pictures(limn, cases)


def test_white_in_a_lab_tiff_has_no_cast(limn):
    lab = ImageCms.createProfile("LAB")
    white = Image.new("RGB", (8, 8), "white")
    stored = ImageCms.profileToProfile(white, ImageCms.createProfile("sRGB"), lab, outputMode="LAB")
    expect_pictures(limn, {"lab": (saved(stored, "TIFF"), white)}, tolerance=1)


def test_a_data_set_of_tiffs_is_prepared(limn):
    images = []
    for turn, name in enumerate(("kite", "boat", "lamp")):
        RGB.rotate(90 * turn).save(limn.folder / f"{name}.tif")
        images.append({"filename": f"{name}.tif", "sentences": [{"raw": f"A {name}."}]})
    (limn.folder / "dataset.json").write_text(json.dumps({"images": images}))
    flags = ["--captions=dataset.json", "--num_val=1", "--word_count_threshold=0", "--strict"]
    assert limn.json("prepro", *flags)["images"] == 3


def test_a_tiff_that_bends_the_standard_shows_its_colours(limn):
    indices = RGB.quantize()
    colours = np.array(indices.getpalette(), "u2").reshape(256, 3).T
    expect_pictures(
        limn,
        {
            "palette_of_8_bits": (tiff(indices, colormap=colours), indices),
            "infrared": (tiff(RGBA, photometric="rgb", extrasamples=["unspecified"]), RGB),
            "unnamed": (tiff(RGB, photometric="minisblack", planarconfig="contig"), RGB),
        },
    )


def test_a_tiff_that_cannot_be_shown_is_refused_with_the_cause(limn):
    bands = np.zeros((8, 8, 13), "u2")
    files = {
        "floating-point": tiff(np.ones((8, 8), "f4")),
        "signed": tiff(np.ones((8, 8), "i2")),
        "13 bands": tiff(bands, photometric="minisblack", planarconfig="contig"),
    }
    # Each of these has a whole directory, and half of its pixels.
    for compression, mode in (("jpeg", "RGB"), ("tiff_lzw", "RGB"), ("group4", "1")):
        whole = saved(RGB.convert(mode), "TIFF", compression=compression)
        half = Image.open(io.BytesIO(whole)).tag_v2[279][0] // 2
        files[f"{compression}/bad TIFF"] = with_tiff_tags(whole, StripByteCounts=half)
    causes = {name.split("/")[0]: name.split("/")[-1] for name in files}
    summary = prepare(limn, dict(zip(causes, files.values(), strict=True)) | {"good": tiff(RGB)})
    assert refusals(summary).keys() == causes.keys()
    for name, reason in refusals(summary).items():
        assert causes[name] in reason


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_cut_file_of_any_kind_is_named_and_costs_nothing_else(limn, share):
    whole = every_kind() | heif_kinds()
    # Late in these files come other frames, metadata or padding, which are not needed.
    early = {name: file for name, file in whole.items() if share < 0.5 or name.startswith("RGB")}
    cut = {f"cut_{name}": file[: int(len(file) * share)] for name, file in early.items()}
    summary = prepare(limn, whole | cut | {"empty": b"", "page": b"<html>"})
    assert summary["images"] == len(whole)
    reasons = refusals(summary)
    assert set(reasons) == {*cut, "empty", "page"}
    for kind in ("JPEG", "PNG", "WEBP", "BMP", "PPM", "TIFF", "HEIF", "AVIF"):
        assert "cut short" in reasons[f"cut_RGB.{kind}"]


def test_without_libheif_its_formats_say_what_to_install(limn):
    if b"conda" in subprocess.check_output(["ldd", PROGRAM]):
        pytest.skip(
            "conda's folder comes first in the search path, so its libheif cannot be hidden"
        )
    (limn.folder / "libheif.so.1").write_bytes(b"not a library" * 9)
    limn.environment["LD_LIBRARY_PATH"] = str(limn.folder)
    summary = prepare(limn, {"photo": saved(RGB, "AVIF", speed=10), "good": tiff(RGB)})
    assert "apt install libheif1" in refusals(summary)["photo"]


def test_caption_and_eval_see_the_pixels_that_prepro_stored(limn):
    prepare(limn, every_kind())
    limn.train("--max_iters=0", "--val_images_use=0")
    flags = ["--model=model_id.safetensors", "--sample_max=0", "--temperature=1e-3"]
    stored = limn.json("eval", *flags, "--split=train", "--image_root=photos")["predictions"]
    files = [f"photos/{entry['file_name']}" for entry in stored]
    lines = limn.run("caption", *flags, "--json", *files).stdout.splitlines()
    assert [json.loads(line)["caption"] for line in lines] == [e["caption"] for e in stored]
    for number in range(1, len(stored) + 1):
        copy = Image.open(limn.folder / f"vis/imgs/img{number}.jpg")
        assert copy.format in ("JPEG", "PNG", "WEBP")
        assert copy.mode != "CMYK"
        assert not copy.has_transparency_data
        assert not getattr(copy, "is_animated", False)
