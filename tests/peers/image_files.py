"""One picture, saved in every way that limn reads."""

import io
import struct

import numpy as np
from PIL import Image


def picture(width, height):
    small = np.random.default_rng(3).integers(256, size=(4, 5, 4), dtype=np.uint8)
    return Image.fromarray(small).resize((width, height))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def bitmap(width, height, bits, compression, tables, pixels):
    """For the kinds of BMP that Pillow reads but does not write."""
    colours = len(tables) // 4 if bits <= 8 else 0
    info = struct.pack("<IiiHHI12xI4x", 40, width, height, 1, bits, compression, colours)
    return struct.pack("<2sI4xI", b"BM", 0, 54 + len(tables)) + info + tables + pixels


def every_kind(width=37, height=22):
    rgba = picture(width, height)
    rgb, other = rgba.convert("RGB"), rgba.rotate(180).convert("RGB")
    files = {}
    modes = {
        "JPEG": ("RGB", "L", "CMYK"),
        "PNG": ("RGB", "RGBA", "L", "LA", "P", "1"),
        "WEBP": ("RGB", "RGBA"),
        "GIF": ("P", "L"),
        "BMP": ("RGB", "RGBA", "L", "P", "1"),
        "PPM": ("RGB", "L", "1"),
    }
    for kind, some in modes.items():
        for mode in some:
            image = (rgba if "A" in mode else rgb).convert(mode)
            files[f"{mode}.{kind}"] = saved(image, kind)
    files["progressive.JPEG"] = saved(rgb, "JPEG", progressive=True)
    files["lossless.WEBP"] = saved(rgb, "WEBP", lossless=True)
    for kind in ("WEBP", "GIF"):
        files[f"animated.{kind}"] = saved(rgb, kind, save_all=True, append_images=[other])
    files["plain.GIF"] = saved(rgb, "GIF", interlace=False)
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x100], exif[0x112] = width, orientation
        for kind in ("JPEG", "PNG", "WEBP") if orientation == 6 else ("JPEG",):
            files[f"turned{orientation}.{kind}"] = saved(rgb, kind, exif=exif)

    palette = bytes(range(100, 164))
    runs8 = [2, 1, 0, 4, 2, 3, 4, 5, 0, 0, 6, 7, 0, 1]
    runs4 = [2, 0x12, 0, 4, 0x34, 0x56, 0, 0, 6, 0x78, 0, 1]
    files["runs8.BMP"] = bitmap(6, 2, 8, 1, palette, bytes(runs8))
    files["runs4.BMP"] = bitmap(6, 2, 4, 2, palette, bytes(runs4))
    files["top_down.BMP"] = bitmap(3, -2, 4, 0, palette, bytes(range(17, 25)))
    masks = struct.pack("<3I", 0xF800, 0x7E0, 0x1F)
    files["565.BMP"] = bitmap(2, 2, 16, 3, masks, bytes(range(30, 250, 28)))
    files["text.PPM"] = b"P3 # a comment\n2 1\n15\n0 7 15\n3 2 1\n"
    files["text_bits.PPM"] = b"P1\n3 2\n101\n0 1 1\n"
    files["deep.PPM"] = b"P6 1 2 65535\n" + bytes(range(5, 240, 20))
    return files
