"""Raw camera frames, one or many to a file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

import numpy as np
from PIL import Image

from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Misfit, Reading, Sample, pin_of, recipe_of
from tflite_gate.data.files import File
from tflite_gate.data.pixels import pixel_input
from tflite_gate.project.loader import YUV_FORMATS
from tflite_gate.project.settings import Settings, YuvSettings

# The shares of red and of blue in luma, from ITU-R BT.601 and BT.709.
_LUMA_SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}
# Where Y, U and V first stand in the four bytes of two pixels.
_PACKED = {"yuyv": (0, 1, 3), "uyvy": (1, 0, 2)}


def samples(file: File, reading: Reading) -> Iterator[Sample]:
    target, layout = pixel_input(reading), _Layout(file, reading.settings)
    for content in layout.frames():
        picture = Image.fromarray(layout.pixels(content))
        yield Sample([target.values(picture)], pin_of(content, recipe=f"{layout.recipe} {target.recipe}"))


def decode(file: File, settings: Settings) -> Iterator[Array]:
    layout = _Layout(file, settings)
    return map(layout.pixels, layout.frames())


class _Layout:
    """From the config, else from a name such as `door_640x480.nv21`."""

    def __init__(self, file: File, settings: Settings) -> None:
        yuv, name = settings.yuv or YuvSettings(), file.name.lower()
        sizes = [(int(width), int(height)) for width, height in re.findall("([1-9][0-9]*)x([1-9][0-9]*)", name)]
        formats = [word for word in re.split("[^a-z0-9]", name) if word in YUV_FORMATS]
        if not (yuv.format or formats) or not (yuv.size or sizes):
            raise Misfit("raw frames do not say their layout: set it, as in `yuv: {format: nv21, size: 640x480}`")
        self._path, self._yuv = file.path, yuv
        self._format, (self._width, self._height) = yuv.format or formats[-1], yuv.size or sizes[-1]
        if self._format != "grey" and (self._width % 2 or (self._height % 2 and self._format not in _PACKED)):
            raise Misfit(f"{self._format} shares colour between pairs of pixels, so its sides must be even")
        row = self._width * (2 if self._format in _PACKED else 1)
        self._stride = yuv.stride or row
        if self._stride < row or (self._stride % 2 and self._format != "grey"):
            raise Misfit(f"the stride is {self._stride}, but must be even and at least a row's {row} bytes")
        self.recipe = recipe_of(**yuv.as_dict() | {"format": self._format, "size": (self._width, self._height)})

    def frames(self) -> Iterator[bytes]:
        has_planes = self._format not in (*_PACKED, "grey")
        size, needed = os.path.getsize(self._path), self._stride * self._height * (3 if has_planes else 2) // 2
        if size % needed:
            frame = f"{self._width}x{self._height} {self._format}"
            raise Misfit(f"it has {size:,} bytes, but a frame of {frame} has {needed:,}")
        with open(self._path, "rb") as stream:
            yield from iter(lambda: stream.read(needed), b"")

    def pixels(self, content: bytes) -> Array:
        rows = np.frombuffer(content, np.uint8).reshape(-1, self._stride)
        if self._format == "grey":
            return rows[:, : self._width].copy()
        luma, blue, red = (plane.astype(np.float32) for plane in self._planes(rows))
        blue, red = (self._spread(plane - 128) for plane in (blue, red))
        if self._yuv.range == "limited":
            luma, blue, red = (luma - 16) * (255 / 219), blue * (255 / 224), red * (255 / 224)
        red_share, blue_share = _LUMA_SHARES[self._yuv.matrix]
        red, blue = red * (2 - 2 * red_share), blue * (2 - 2 * blue_share)
        green = -(red * red_share + blue * blue_share) / (1 - red_share - blue_share)
        return np.asarray(np.rint(np.dstack([luma + red, luma + green, luma + blue])).clip(0, 255), np.uint8)

    def _planes(self, rows: Array) -> tuple[Array, Array, Array]:
        width, height = self._width, self._height
        if self._format in _PACKED:
            y, u, v = _PACKED[self._format]
            return rows[:, y : 2 * width : 2], rows[:, u : 2 * width : 4], rows[:, v : 2 * width : 4]
        if self._format in ("nv12", "nv21"):
            first, second = rows[height:, 0:width:2], rows[height:, 1:width:2]
        else:
            first, second = rows[height:].reshape(2, height // 2, -1)[..., : width // 2]
        luma = rows[:height, :width]
        return (luma, first, second) if self._format in ("nv12", "i420") else (luma, second, first)

    def _spread(self, chroma: Array) -> Array:
        return chroma.repeat(2, axis=1).repeat(self._height // len(chroma), axis=0)
