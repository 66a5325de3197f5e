"""Image files and raw camera frames, brought to an input's size, channels, layout and normalization."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from math import floor, prod
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, UnidentifiedImageError

from tflite_gate.data.arrays import Array, dtype_of, to_real
from tflite_gate.data.cache import cached
from tflite_gate.data.case import Misfit, Reading, Sample, Shape, input_metadata, pin_of, recipe_of
from tflite_gate.data.files import File
from tflite_gate.data.formats import Decoded, Format, file_hash, opening, whole_file
from tflite_gate.model.graph import INTEGER_RANGES, Model
from tflite_gate.model.ports import Port
from tflite_gate.model.ultralytics import read_export
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.samples import YUV_FORMATS, YuvSettings

Size = tuple[int, int]

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_FILTERS = {"area": "BOX"}
_FORMATS = ("PNG", "JPEG", "BMP", "WEBP")
_LETTERBOX_GREY = 114
_ORIENTATION_TAG = 0x0112
# The shares of red and of blue in luma, from ITU-R BT.601 and BT.709.
_LUMA_SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}
# Where Y, U and V first stand in the four bytes of two pixels.
_PACKED = {"yuyv": (0, 1, 3), "uyvy": (1, 0, 2)}


@dataclass(frozen=True)
class _Frame:
    """The picture that an input takes. A side of -1 is the picture's own."""

    width: int
    height: int
    channels: int
    is_planar: bool

    def size_for(self, picture: Size) -> Size:
        return picture[0] if self.width < 0 else self.width, picture[1] if self.height < 0 else self.height


def pixel_input(reading: Reading) -> PixelInput:
    return reading.once("pixels", lambda: PixelInput(reading))


class PixelInput:
    """Turns pictures into one port's real values. `recipe` holds every choice that shapes them."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._image, self._port = reading, reading.settings.image, reading.port
        self._shape = reading.shape(self._port)
        self._frame = _find_frame(reading)
        self._metadata = input_metadata(reading.model, self._port)
        self._resize = way_to_resize(reading.model, self._port, reading.settings)
        self._mean, self._std = self._normalization()
        # A golden's pins must stay as they are, and a letterbox leaves a picture of the right size alone.
        is_implied = self._resize == "letterbox" and not self._image.resize
        chosen = {"resize": "none" if is_implied else self._resize, "mean": self._mean, "std": self._std}
        self.recipe = recipe_of(**self._image.as_dict() | vars(self._frame) | chosen)
        self.geometry = (self._frame, self._resize, self._image.interpolation, self._image.background)

    def pixels(self, picture: Image.Image) -> Array:
        """Returns the picture in the input's size and channels."""
        frame, size = self._frame, self._frame.size_for(picture.size)
        if picture.size != size and self._resize == "none":
            raise Misfit(
                f"it is {picture.width}x{picture.height}, but {self._reading.takes(self._port)}, which is "
                f"{size[0]}x{size[1]}: set `image: {{resize: stretch}}`, or `crop`, `pad` or `letterbox`"
            )
        picture = with_channels(picture, frame.channels, self._image.background)
        fill = _LETTERBOX_GREY if self._resize == "letterbox" else 0
        return np.asarray(resized(picture, size, self._resize, self._image.interpolation, fill))

    def values(self, pixels: Array) -> Array:
        frame, size = self._frame, pixels.shape[1::-1]
        if pixels.ndim == 2:
            pixels = np.broadcast_to(pixels[..., np.newaxis], (*pixels.shape, frame.channels))
        if self._image.channels == "bgr" and frame.channels > 1:
            pixels = pixels[..., [2, 1, 0, 3][: frame.channels]]
        real = self._normalized(pixels)
        sides = iter(side for side, wanted in ((size[1], frame.height), (size[0], frame.width)) if wanted < 0)
        shape = [next(sides) if length < 0 else length for length in self._shape]
        return (real.transpose(2, 0, 1) if frame.is_planar else real).reshape(shape)

    def _normalization(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Returns the means and deviations, which are empty where pixels are the input's own integers."""
        image, port, metadata = self._image, self._port, self._metadata
        if image.range or image.mean or image.std:
            mean, std = image.mean or (0.0,), image.std or (1.0,)
        elif metadata.mean and all(metadata.std or (0,)) and port.type != "uint8":
            # Apps give a uint8 input the pixels themselves; its metadata describes the float model it came from.
            mean, std = metadata.mean, metadata.std
        elif port.type in ("int8", "uint8") or (port.type in INTEGER_RANGES and not port.scale):
            return (), ()
        elif _is_yolo(self._reading.model):
            mean, std = (0.0,), (255.0,)
        else:
            raise Misfit(
                f"'{port.name}' is {port.type}, and the model does not say how pixels are normalized: set "
                "`image: {range: [0, 1]}`, or [-1, 1] or [0, 255], or `mean` and `std`, as in training"
            )
        if {len(mean), len(std)} - {1, self._frame.channels}:
            raise Misfit(f"there are {len(mean)} means and {len(std)} deviations, but {self._reading.takes(port)}")
        return mean, std

    def _normalized(self, pixels: Array) -> Array:
        port = self._port
        if not self._std:
            whole = np.rint(pixels).clip(0, 255).astype(np.uint8) if pixels.dtype.kind == "f" else pixels
            return to_real((whole ^ 0x80).view(np.int8) if port.type == "int8" else whole.astype(dtype_of(port)), port)
        real = pixels.astype(np.float32, order="C")
        if self._image.range:
            low, high = self._image.range
            real /= np.float32(255 / (high - low) if high > low else np.inf)
            real += np.float32(low)
        if (self._mean, self._std) != ((0,), (1,)):
            real -= np.array(self._mean, np.float32)
            real /= np.array(self._std, np.float32)
        if port.scale is None and port.type in INTEGER_RANGES:
            return np.asarray(np.rint(real).clip(*INTEGER_RANGES[port.type]), dtype_of(port))
        return real


def way_to_resize(model: Model, port: Port, settings: Settings) -> str:
    if settings.image.resize:
        return settings.image.resize
    return "stretch" if input_metadata(model, port).is_image else "letterbox" if _is_yolo(model) else "none"


def _is_yolo(model: Model) -> bool:
    export, graph = read_export(model), model.subgraphs[0]
    has_head = any(len(graph.tensors[index].shape) == 3 for index in graph.outputs)
    return bool(export and export.may_have_boxes and has_head)


def placement(reading: Reading, picture: Size) -> tuple[float, float, float, float]:
    """Returns the left, top, width and height that a picture has in the input, as shares of the input's sides."""
    way = reading.once("resize", lambda: way_to_resize(reading.model, reading.port, reading.settings))
    if way in ("stretch", "none"):
        return 0, 0, 1, 1
    size = _find_frame(reading).size_for(picture)
    left, top, width, height = _fitted(picture, size, way)
    return left / size[0], top / size[1], width / size[0], height / size[1]


def _fitted(picture: Size, size: Size, way: str) -> tuple[float, float, float, float]:
    """Returns the same in pixels, rounded as Ultralytics does it for `letterbox`, and as Pillow does for `pad`."""
    scale = (max if way == "crop" else min)(size[0] / picture[0], size[1] / picture[1])
    width, height = (side * scale if way == "crop" else max(round(side * scale), 1) for side in picture)
    left, top = (size[0] - width) / 2, (size[1] - height) / 2
    if way == "crop":
        return left, top, width, height
    return (round(left), round(top), width, height) if way == "pad" else (floor(left), floor(top), width, height)


def _find_frame(reading: Reading) -> _Frame:
    port, layout, size = reading.port, reading.settings.image.layout, reading.settings.image.size
    shape = reading.shape(port)
    if port.type == "string":
        raise Misfit(f"it is an image, but '{port.name}' is a string: name a function in `preprocess`")
    if axes := _three_axes(shape, layout):
        for is_planar in (False, True) if layout is None else (layout == "nchw",):
            height, width, channels = (*axes[1:], axes[0]) if is_planar else axes
            if channels in _MODES and size in (None, (width, height)):
                return _Frame(width, height, channels, is_planar)
    if size and prod(shape) / prod(size) in _MODES and -1 not in shape:
        return _Frame(*size, prod(shape) // prod(size), layout == "nchw")
    raise Misfit(
        f"it is an image, but {reading.takes(port)}: for an input of flattened pixels set "
        "`image: {size: WIDTHxHEIGHT}`, for open sides `input_shapes`, and else `preprocess`"
    )


def _three_axes(shape: Shape, layout: str | None) -> Shape | None:
    """Returns the shape without its batch axis, and with a channel axis."""
    if len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) == 2 and 1 not in shape:
        return (1, *shape) if layout == "nchw" else (*shape, 1)
    return shape if len(shape) == 3 else None


def with_channels(picture: Image.Image, channels: int, background: str) -> Image.Image:
    """Grey of 16 bits becomes floats from 0 to 255, and stays one channel."""
    if picture.mode.startswith("I"):
        return Image.fromarray(np.asarray(picture, np.float32) / np.float32(257))
    if channels != 4 and (picture.mode.endswith("A") or "transparency" in picture.info):
        picture = picture.convert("RGBA")
        if background != "ignore":
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, background), picture)
    return picture if picture.mode == _MODES[channels] else picture.convert(_MODES[channels])


def resized(picture: Image.Image, size: Size, way: str, interpolation: str, fill: int = 0) -> Image.Image:
    """`crop`, `pad` and `letterbox` keep the picture's proportions and its centre."""
    if picture.size == size:
        return picture
    resample = Image.Resampling[_FILTERS.get(interpolation, interpolation.upper())]
    if way == "stretch":
        return picture.resize(size, resample)
    if way == "letterbox":
        left, top, width, height = map(int, _fitted(picture.size, size, way))
        canvas = Image.new(picture.mode, size, (fill, fill, fill, 255) if picture.mode.startswith("RGB") else fill)
        canvas.paste(picture.resize((width, height), resample), (left, top))
        return canvas
    from PIL import ImageOps

    return ImageOps.fit(picture, size, resample) if way == "crop" else ImageOps.pad(picture, size, resample, fill)


def _image_samples(file: File, reading: Reading) -> Iterator[Sample]:
    """The cache holds the pixels before normalization, which a float model and its quantized copy can share.

    It also holds the file's bytes, because each model's pin hashes them after its own recipe.
    """
    target = pixel_input(reading)

    def read() -> Iterator[tuple[Array, bytes]]:
        with opening(file.path), open(file.path, "rb") as stream:
            content = stream.read()
        yield target.pixels(upright(content)), content

    for pixels, content in cached((file.path, target.geometry), read):
        yield Sample([target.values(pixels)], pin_of(content, recipe=target.recipe))


def _decode_image(file: File, settings: Settings) -> Array:
    with open(file.path, "rb") as stream:
        picture = upright(stream.read())
    channels = 1 if picture.mode in ("1", "L", "LA") else 3
    return np.array(with_channels(picture, channels, settings.image.background))


def upright(content: bytes) -> Image.Image:
    """Decodes a picture, and rotates it as a viewer would."""
    with _opened(BytesIO(content)) as picture:
        picture.load()
        if "exif" not in picture.info:
            return picture
        from PIL.ImageOps import exif_transpose

        return exif_transpose(picture)


def size_and_orientation(path: str) -> tuple[Size, int]:
    """Returns the size that `upright` gives a picture, and the EXIF orientation that it applies."""
    with opening(path), open(path, "rb") as stream, _opened(stream) as picture:
        orientation = picture.getexif().get(_ORIENTATION_TAG, 1)
        if "exif" not in picture.info or orientation not in range(1, 9):
            return picture.size, 1
        return (picture.height, picture.width) if orientation > 4 else picture.size, orientation


@contextmanager
def _opened(stream: IO[bytes]) -> Iterator[Image.Image]:
    try:
        yield Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        raise Misfit("cannot read it: it is not a PNG, JPEG, BMP or WebP image") from None
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise Misfit(f"cannot read it: {error}") from None


def _yuv_samples(file: File, reading: Reading) -> Iterator[Sample]:
    target, layout = pixel_input(reading), _Layout(file, reading.settings)
    for content in layout.frames():
        picture = Image.fromarray(layout.pixels(content))
        yield Sample(
            [target.values(target.pixels(picture))], pin_of(content, recipe=f"{layout.recipe} {target.recipe}")
        )


def _decode_yuv(file: File, settings: Settings) -> Iterator[Decoded]:
    layout, pin = _Layout(file, settings), file_hash(file.path)
    return (Decoded(layout.pixels(frame), f"{pin} {number}") for number, frame in enumerate(layout.frames()))


class _Layout:
    """How a file holds its frames. That comes from the config, or else from a name such as `door_640x480.nv21`."""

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


IMAGE = Format(_image_samples, whole_file(_decode_image), caches_itself=True)
# Users' `preprocess` functions rely on getting a WebP file's bytes.
WEBP = IMAGE._replace(decode=whole_file(lambda file, settings: Path(file.path).read_bytes()))
YUV = Format(_yuv_samples, _decode_yuv)
