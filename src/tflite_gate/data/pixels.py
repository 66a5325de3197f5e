"""From a picture to an input: size, channels, layout and normalization."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np
from PIL import Image

from tflite_gate.data.arrays import Array, dtype_of, to_real
from tflite_gate.data.case import Misfit, Reading, Shape, input_metadata, recipe_of
from tflite_gate.model.graph import INTEGER_RANGES

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_FILTERS = {"area": "BOX"}


@dataclass(frozen=True)
class _Frame:
    """The picture that an input takes. A side of -1 is the picture's own."""

    width: int
    height: int
    channels: int
    is_planar: bool


def pixel_input(reading: Reading) -> PixelInput:
    return reading.once("pixels", lambda: PixelInput(reading))


class PixelInput:
    """Turns pictures into one port's real values. `recipe` holds every choice that shapes them."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._image, self._port = reading, reading.settings.image, reading.port
        self._shape = reading.shape(self._port)
        self._frame = self._find_frame()
        self._metadata = input_metadata(reading.model, self._port)
        self._resize = self._image.resize or ("stretch" if self._metadata.is_image else "none")
        self._mean, self._std = self._normalization()
        chosen = {"resize": self._resize, "mean": self._mean, "std": self._std}
        self.recipe = recipe_of(**self._image.as_dict() | vars(self._frame) | chosen)

    def values(self, picture: Image.Image) -> Array:
        frame = self._frame
        size = (picture.width if frame.width < 0 else frame.width, picture.height if frame.height < 0 else frame.height)
        if picture.size != size and self._resize == "none":
            raise Misfit(
                f"it is {picture.width}x{picture.height}, but {self._reading.takes(self._port)}, which is "
                f"{size[0]}x{size[1]}: set `image: {{resize: stretch}}`, or `crop` or `pad`"
            )
        picture = with_channels(picture, frame.channels, self._image.background)
        pixels = np.asarray(resized(picture, size, self._resize, self._image.interpolation))
        if pixels.ndim == 2:
            pixels = np.broadcast_to(pixels[..., np.newaxis], (*pixels.shape, frame.channels))
        if self._image.channels == "bgr" and frame.channels > 1:
            pixels = pixels[..., [2, 1, 0, 3][: frame.channels]]
        real = self._normalized(pixels)
        sides = iter(side for side, wanted in ((size[1], frame.height), (size[0], frame.width)) if wanted < 0)
        shape = [next(sides) if length < 0 else length for length in self._shape]
        return (real.transpose(2, 0, 1) if frame.is_planar else real).reshape(shape)

    def _find_frame(self) -> _Frame:
        shape, layout, size = self._shape, self._image.layout, self._image.size
        if self._port.type == "string":
            raise Misfit(f"it is an image, but '{self._port.name}' is a string: name a function in `preprocess`")
        if axes := _three_axes(shape, layout):
            for is_planar in (False, True) if layout is None else (layout == "nchw",):
                height, width, channels = (*axes[1:], axes[0]) if is_planar else axes
                if channels in _MODES and size in (None, (width, height)):
                    return _Frame(width, height, channels, is_planar)
        if size and prod(shape) / prod(size) in _MODES and -1 not in shape:
            return _Frame(*size, prod(shape) // prod(size), layout == "nchw")
        raise Misfit(
            f"it is an image, but {self._reading.takes(self._port)}: for an input of flattened pixels set "
            "`image: {size: WIDTHxHEIGHT}`, for open sides `input_shapes`, and else `preprocess`"
        )

    def _normalization(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Empty where pixels are the input's own integers."""
        image, port, metadata = self._image, self._port, self._metadata
        if image.range or image.mean or image.std:
            mean, std = image.mean or (0.0,), image.std or (1.0,)
        elif metadata.mean and all(metadata.std or (0,)) and port.type != "uint8":
            # Apps give a uint8 input the pixels themselves; its metadata describes the float model it came from.
            mean, std = metadata.mean, metadata.std
        elif port.type in ("int8", "uint8") or (port.type in INTEGER_RANGES and not port.scale):
            return (), ()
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


def _three_axes(shape: Shape, layout: str | None) -> Shape | None:
    """The shape without its batch axis, and with a channel axis."""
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


def resized(picture: Image.Image, size: tuple[int, int], way: str, interpolation: str, fill: int = 0) -> Image.Image:
    """`crop` and `pad` keep the picture's proportions and its centre."""
    if picture.size == size:
        return picture
    resample = Image.Resampling[_FILTERS.get(interpolation, interpolation.upper())]
    if way == "stretch":
        return picture.resize(size, resample)
    from PIL import ImageOps

    return ImageOps.fit(picture, size, resample) if way == "crop" else ImageOps.pad(picture, size, resample, fill)
