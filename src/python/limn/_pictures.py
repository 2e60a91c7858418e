"""Turns each kind of picture into an image file, so that one decoder applies one set of rules.

Pillow and NumPy are imported only when a picture comes from them.
"""

import io
import os
import sys
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from PIL.Image import Image


class Array(Protocol):
    def __array__(self) -> Any: ...


PathLike: TypeAlias = str | os.PathLike[str]
#: A path, an image file's contents, an open file, a Pillow image, or a NumPy or PyTorch array.
Picture: TypeAlias = "PathLike | bytes | bytearray | memoryview | IO[bytes] | Image | Array"

CHANNEL_COUNTS = (1, 3, 4)


def is_pillow(picture: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(picture, sys.modules["PIL.Image"].Image)


def is_array(picture: Any) -> bool:
    """An array of names, such as a table's column, is a list of pictures and not one itself."""
    kind = getattr(getattr(picture, "dtype", None), "kind", None)
    return hasattr(picture, "__array__") and kind not in ("O", "U", "S", "T")


def is_one(picture: Any) -> bool:
    if isinstance(picture, str | os.PathLike):
        return not os.path.isdir(picture)  # noqa: PTH112 - It raises nothing for an odd name.
    if is_array(picture):
        return bool(picture.ndim < 4)
    is_contents = isinstance(picture, bytes | bytearray | memoryview) or hasattr(picture, "read")
    return is_contents or not hasattr(picture, "__iter__")


def file_contents(picture: Any) -> bytes:
    """Raises TypeError or ValueError if `picture` is none, and OSError if it cannot be read."""
    if isinstance(picture, bytes | bytearray | memoryview):
        return bytes(picture)
    if is_pillow(picture):
        return from_pillow(picture)
    if is_array(picture):
        return from_array(picture)
    if hasattr(picture, "read"):
        return bytes(picture.read())
    raise TypeError(
        "a picture is a path, a file's contents, a Pillow image or an array, "
        f"not {type(picture).__name__}"
    )


def from_pillow(image: "Image") -> bytes:
    """Keeps the transparency and the colour profile, and turns the picture upright."""
    from PIL import ImageOps
    from PIL.Image import fromarray

    image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        return from_array(image)
    if image.mode.startswith("I"):
        import numpy

        # Pillow opens some 16-bit files as 32-bit numbers, and cannot save every order of bytes.
        levels = numpy.asarray(image).clip(0, 65535).astype(numpy.uint16)
        image = fromarray(levels)
    if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    file = io.BytesIO()
    profile = image.info.get("icc_profile")
    if image.mode == "CMYK":
        image.save(file, "TIFF", compression="raw", icc_profile=profile)
    else:
        image.save(file, "PNG", compress_level=0, icc_profile=profile)
    return file.getvalue()


def from_array(array: Any) -> bytes:
    """Writes it as a PGM or PPM file."""
    import numpy

    pixels = numpy.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
    shape = pixels.shape
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.ndim == 3 and shape[2] not in CHANNEL_COUNTS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] not in CHANNEL_COUNTS or pixels.size == 0:
        raise ValueError(
            "an array must be (height, width), (height, width, channels) or "
            f"(channels, height, width) with 1, 3 or 4 channels, not {shape}"
        )

    white = 65535 if pixels.dtype.name == "uint16" else 255
    full = 1 if pixels.dtype.kind in "fb" else white
    if not (pixels.min() >= 0 and pixels.max() <= full):
        raise ValueError(
            f"an array of {pixels.dtype} must hold values from 0 to {full}, "
            f"not from {pixels.min():g} to {pixels.max():g}"
        )
    if full == 1:
        pixels = numpy.rint(pixels * numpy.float32(white))
    if pixels.shape[2] == 4:
        alpha = pixels[..., 3:] / white
        pixels = numpy.rint(pixels[..., :3] * alpha + white * (1 - alpha))
    height, width, channels = pixels.shape
    header = f"P{6 if channels == 3 else 5} {width} {height} {white}\n"
    return header.encode() + bytes(pixels.astype("u1" if white == 255 else ">u2").tobytes())
