"""One picture, saved in every way that limn reads."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import tifffile
from PIL import Image

pillow_heif.register_heif_opener()


def picture(width, height):
    small = np.random.default_rng(3).integers(256, size=(4, 5, 4), dtype=np.uint8)
    return Image.fromarray(small).resize((width, height))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tiff(samples, **options):
    """For the kinds of TIFF that Pillow does not write."""
    file = io.BytesIO()
    tifffile.imwrite(file, np.asarray(samples), metadata=None, **options)
    return file.getvalue()


def with_tiff_tags(contents, **values):
    file = io.BytesIO(contents)
    with tifffile.TiffFile(file) as opened:
        for name, value in values.items():
            opened.pages[0].tags[name].overwrite(value)
    return file.getvalue()


def with_png_chunk(contents, kind, data):
    chunk = struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
    return contents[:33] + chunk + contents[33:]


def turning(orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x10F], exif[0x112] = "A maker", orientation
    return exif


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
        "TIFF": ("RGB", "RGBA", "L", "LA", "P", "1", "CMYK"),
    }
    for kind, some in modes.items():
        for mode in some:
            image = (rgba if "A" in mode else rgb).convert(mode)
            files[f"{mode}.{kind}"] = saved(image, kind)
    files["progressive.JPEG"] = saved(rgb, "JPEG", progressive=True)
    files["lossless.WEBP"] = saved(rgb, "WEBP", lossless=True)
    for kind in ("WEBP", "GIF", "TIFF"):
        files[f"animated.{kind}"] = saved(rgb, kind, save_all=True, append_images=[other])
    files["plain.GIF"] = saved(rgb, "GIF", interlace=False)
    files["clear.GIF"] = saved(rgb.quantize(4), "GIF", transparency=1)
    files["clear_P.PNG"] = saved(rgb.quantize(4), "PNG", transparency=bytes([0, 90, 200]))
    for mode in ("L", "RGB"):
        image = rgb.convert(mode)
        files[f"clear_{mode}.PNG"] = saved(image, "PNG", transparency=image.getpixel((1, 1)))
    for orientation in range(2, 9):
        for kind in ("JPEG", "TIFF", "PNG", "WEBP") if orientation == 6 else ("JPEG", "TIFF"):
            files[f"turned{orientation}.{kind}"] = saved(rgb, kind, exif=turning(orientation))

    for compression in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"):
        files[f"{compression}.TIFF"] = saved(rgb, "TIFF", compression=compression, strip_size=999)
    files["ycbcr_jpeg.TIFF"] = saved(rgb.convert("YCbCr"), "TIFF", compression="jpeg")
    files["ycbcr.TIFF"] = saved(rgb.convert("YCbCr"), "TIFF", compression="tiff_lzw")
    for compression in ("group3", "group4"):
        files[f"{compression}.TIFF"] = saved(rgb.convert("1"), "TIFF", compression=compression)
    files["tiles.TIFF"] = tiff(rgb, tile=(16, 16), compression="zlib", byteorder=">")
    files["big.TIFF"] = tiff(rgb, bigtiff=True, rowsperstrip=2)
    planes = np.asarray(rgb).transpose(2, 0, 1)
    files["planes.TIFF"] = tiff(planes, photometric="rgb", planarconfig="separate")
    files["negative.TIFF"] = tiff(rgb.convert("L"), photometric="miniswhite")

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


def heif_kinds(width=64, height=64):
    """These are lossy, and decoders round their colours in different ways."""
    rgba = picture(width, height)
    rgb = rgba.convert("RGB")
    files = {}
    for kind, best in (("HEIF", {"chroma": 444}), ("AVIF", {"subsampling": "4:4:4", "speed": 10})):
        for image in (rgb, rgba, rgb.convert("L")):
            files[f"{image.mode}.{kind}"] = saved(image, kind, quality=95, **best)
        for orientation in (2, 5, 6):
            exif = turning(orientation).tobytes()
            files[f"turned{orientation}.{kind}"] = saved(rgb, kind, quality=95, exif=exif, **best)
    files["grid.HEIF"] = saved(rgb.resize((128, 128)), "HEIF", quality=95, chroma=444, tile_size=64)
    deep = pillow_heif.from_bytes("RGB;16", rgb.size, (np.asarray(rgb, "u2") * 257).tobytes())
    deep.save(file := io.BytesIO(), quality=95, chroma=444)
    files["deep.HEIF"] = file.getvalue()
    return files
