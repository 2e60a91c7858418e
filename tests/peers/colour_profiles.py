"""Small ICC profiles, written here so that the tests need no system's."""

import itertools
import struct

D50 = (0.9642, 1.0, 0.8249)
# Each primary's X, Y and Z under D50.
SRGB = ((0.43607, 0.22249, 0.01392), (0.38515, 0.71687, 0.09708), (0.14307, 0.06061, 0.71410))
P3 = ((0.51512, 0.24120, -0.00105), (0.29198, 0.69225, 0.04189), (0.15710, 0.06657, 0.78407))


def fixed(*numbers):
    return struct.pack(f">{len(numbers)}i", *(round(number * 65536) for number in numbers))


def tag(kind, contents):
    return kind + bytes(4) + contents + bytes(-len(contents) % 4)


def profile(device, space, connection, tags):
    tags = {b"wtpt": tag(b"XYZ ", fixed(*D50)), **tags}
    offset, table = 132 + 12 * len(tags), struct.pack(">I", len(tags))
    for name, contents in tags.items():
        table += struct.pack(">4sII", name, offset, len(contents))
        offset += len(contents)
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x", offset, 0x2100000, device, space, connection, b"acsp"
    )
    return (header + fixed(*D50)).ljust(128, b"\0") + table + b"".join(tags.values())


def curve(to_linear, points=256):
    table = (round(to_linear(i / (points - 1)) * 65535) for i in range(points))
    return tag(b"curv", struct.pack(f">I{points}H", points, *table))


def srgb_to_linear(value):
    return value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4


def rgb_profile(primaries, to_linear=srgb_to_linear, points=256):
    tags = {}
    for letter, xyz in zip((b"r", b"g", b"b"), primaries, strict=True):
        tags[letter + b"XYZ"] = tag(b"XYZ ", fixed(*xyz))
        tags[letter + b"TRC"] = curve(to_linear, points)
    return profile(b"mntr", b"RGB ", b"XYZ ", tags)


def grey_profile():
    return profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": curve(lambda value: value**1.4)})


def cmyk_profile():
    """A table of Lab colours, one for each choice of full inks."""
    corners = bytearray()
    for c, m, y, k in itertools.product((0, 1), repeat=4):
        lightness = 0 if k else 255 - 60 * c - 70 * m - 20 * y
        a, b = (0, 0) if k else (65 * m - 35 * c, 80 * y - 45 * c)
        corners += bytes([lightness, 128 + a, 128 + b])
    ramp = bytes(range(256))
    table = bytes([4, 3, 2, 0]) + fixed(1, 0, 0, 0, 1, 0, 0, 0, 1) + ramp * 4 + corners + ramp * 3
    return profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": tag(b"mft1", table)})
