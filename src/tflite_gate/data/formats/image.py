"""PNG, JPEG and BMP."""

from __future__ import annotations

from collections.abc import Iterator
from io import BytesIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from tflite_gate.data.arrays import Array
from tflite_gate.data.case import Misfit, Reading, Sample, pin_of
from tflite_gate.data.files import File
from tflite_gate.data.pixels import pixel_input, with_channels
from tflite_gate.project.settings import Settings

_FORMATS = ("PNG", "JPEG", "BMP")


def samples(file: File, reading: Reading) -> Iterator[Sample]:
    target = pixel_input(reading)
    with open(file.path, "rb") as stream:
        content = stream.read()
    yield Sample([target.values(upright(content))], pin_of(content, recipe=target.recipe))


def decode(file: File, settings: Settings) -> Array:
    with open(file.path, "rb") as stream:
        picture = upright(stream.read())
    channels = 1 if picture.mode in ("1", "L", "LA") else 3
    return np.array(with_channels(picture, channels, settings.image.background))


def upright(content: bytes) -> Image.Image:
    """The picture as a viewer shows it."""
    try:
        picture = Image.open(BytesIO(content), formats=_FORMATS)
        picture.load()
        if "exif" not in picture.info:
            return picture
        from PIL.ImageOps import exif_transpose

        return exif_transpose(picture)
    except UnidentifiedImageError:
        raise Misfit("cannot read it: it is not a PNG, JPEG or BMP image") from None
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise Misfit(f"cannot read it: {error}") from None
