"""Small pictures of samples and masks, in Base64, for a page that needs no other file."""

from __future__ import annotations

from base64 import b64encode
from colorsys import hsv_to_rgb
from io import BytesIO
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.data.arrays import Array
from tflite_gate.data.files import File
from tflite_gate.data.formats import is_photo
from tflite_gate.data.formats.images import upright, with_channels

_SIDE, _SPECTROGRAM_SIZE = 320, (320, 128)
_FRAME, _LONGEST_SOUND_SECONDS, _DECIBELS = 512, 60, 80
_LEAST_SIDE = 8
# Steps of this share of the colour wheel keep any few classes far apart.
_HUE_STEP = 0.381966
_MASK_OPACITY = 150


def sample_picture(answer: Answer) -> tuple[Literal["photo", "spectrogram"], str] | None:
    """Returns the kind of picture and its JPEG, or None for a sample that is neither a picture nor a sound."""
    file, values = File(answer.file, answer.path), answer.inputs[0].squeeze() if answer.inputs else np.empty(0)
    if is_photo(file):
        photo = with_channels(upright(Path(file.path).read_bytes()), 3, "white")
        photo.thumbnail((_SIDE, _SIDE))
        return "photo", _encoded(photo, "JPEG")
    if file.suffix == ".wav":
        is_window = answer.name != answer.file and values.ndim == 1 and values.size > _FRAME
        return "spectrogram", _encoded(_spectrogram(values if is_window else _sound(file.path)), "JPEG")
    if values.ndim == 3 and values.shape[0] == 3 != values.shape[-1]:
        values = np.moveaxis(values, 0, -1)
    if values.dtype.kind not in "fiu" or values.shape[2:] not in ((), (3,)) or values.ndim < 2:
        return None
    if min(values.shape[:2]) < _LEAST_SIDE:
        return None
    picture = Image.fromarray(_levels(values))
    scale = _SIDE / max(picture.size)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    return "photo", _encoded(picture.resize(size, Image.Resampling.BOX), "JPEG")


def mask_on_photo(mask: Array, placement: tuple[float, float, float, float], side: int) -> Array:
    """Returns the part of a mask that covers the photo, as a square of bytes."""
    (left, top, width, height), picture = placement, Image.fromarray(mask.clip(0, 255).astype(np.uint8))
    across, down = picture.size
    extent = left * across, top * down, (left + width) * across, (top + height) * down
    return np.asarray(picture.transform((side, side), Image.Transform.EXTENT, extent))


def mask_png(classes: Array) -> str:
    """Class 0 is the background, and is clear."""
    picture = Image.fromarray(classes)
    picture.putpalette([round(255 * part) for n in range(256) for part in hsv_to_rgb(n * _HUE_STEP % 1, 0.9, 1)])
    picture.info["transparency"] = bytes([0, *[_MASK_OPACITY] * 255])
    return _encoded(picture, "PNG")


def _sound(path: str) -> Array:
    from tflite_gate.data.formats.audio import open_wave

    with open_wave(path) as wave:
        return np.asarray(wave.read(0, _LONGEST_SOUND_SECONDS * wave.rate)[0].mean(axis=1))


def _spectrogram(sound: Array) -> Image.Image:
    from matplotlib import colormaps

    frames = sliding_window_view(np.pad(sound, (0, _FRAME)), _FRAME)[:: max(len(sound) // _SPECTROGRAM_SIZE[0], 1)]
    decibels = 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(_FRAME))) + 1e-9)
    levels = _levels(decibels.clip(decibels.max() - _DECIBELS).T[::-1])
    return Image.fromarray(colormaps["magma"](levels, bytes=True)[..., :3]).resize(_SPECTROGRAM_SIZE)


def _levels(values: Array) -> Array:
    values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    return np.asarray((values - values.min()) * (255 / (np.ptp(values) or 1)), np.uint8)


def _encoded(picture: Image.Image, format: str) -> str:
    content = BytesIO()
    picture.save(content, format)
    return b64encode(content.getvalue()).decode()
