"""Releases of TFLite and LiteRT, on one time line."""

from __future__ import annotations

from tflite_gate.core.records import Record

# Each TFLite release with its last patch. Patches only mend, so the first stands for them all.
_TFLITE = {
    "1.13": 2, "1.14": 0, "1.15": 5, "2.0": 4, "2.1": 4, "2.2": 3, "2.3": 4, "2.4": 4, "2.5": 3, "2.6": 5, "2.7": 4,
    "2.8": 4, "2.9": 3, "2.10": 1, "2.11": 1, "2.12": 1, "2.13": 1, "2.14": 1, "2.15": 1, "2.16": 2, "2.17": 1,
    "2.18": 1, "2.19": 1, "2.20": 0, "2.21": 0, "2.22": 0,
}  # fmt: skip
# LiteRT's patches do add operators. Each release follows the last TFLite release whose operator versions it has.
_LITERT = {
    "1.0.0": "2.17", "1.0.1": "2.17", "1.1.0": "2.19", "1.1.1": "2.19", "1.1.2": "2.19", "1.2.0": "2.19",
    "1.3.0": "2.19", "1.4.0": "2.19", "2.0.2": "2.20", "2.0.3": "2.20", "2.1.0": "2.20", "2.1.1": "2.20",
    "2.1.2": "2.21", "2.1.3": "2.21", "2.1.4": "2.21", "2.1.5": "2.21", "2.1.6": "2.21", "2.2.0": "2.22",
    "2.3.0": "2.22", "2.4.1": "2.22",
}  # fmt: skip
# Releases for Android that have no wheel to probe, each with the one that stands for it.
_STAND_INS = {"1.4.1": "1.4.0", "1.4.2": "1.4.0"}


class Release(Record):
    """`name` is as the user wrote it, and `label` the release that it was taken for, such as `LiteRT 2.1.0`.

    A later release has a greater `order`: TFLite 2.N is (2, N), and LiteRT's releases lie between those.
    """

    name: str
    order: tuple[int, ...]
    label: str

    @property
    def product(self) -> str:
        return self.label.partition(" ")[0]

    @property
    def series(self) -> str:
        return ".".join(self.label.partition(" ")[2].split(".")[:2])

    @property
    def is_ambiguous(self) -> bool:
        """Whether both products have this series, and the name does not say which."""
        return "@" not in self.name and self.series in _TFLITE and _find_litert(self.series) is not None

    @property
    def is_stand_in(self) -> bool:
        return self.name in _STAND_INS

    def __str__(self) -> str:
        """Gives the bare number if only TFLite has it, and otherwise the product too."""
        return self.series if self.product == "TFLite" and not _find_litert(self.series) else self.label


def current_release() -> Release:
    """Returns the release that the unpinned `litert` target runs."""
    number = next(reversed(_LITERT))
    return _litert(number, number)


def all_releases() -> list[Release]:
    """Returns the releases of both products, oldest first."""
    releases = [_tflite(f"tflite@{number}", number) for number in _TFLITE]
    releases += (_litert(number, number) for number in _LITERT)
    return sorted(releases, key=lambda release: release.order)


def parse_release(text: str) -> Release:
    """Parses `2.14`, `1.4.0` or `tflite@2.1`. A number that both products have is LiteRT's.

    Raises ValueError if there is no such release.
    """
    product, _, number = text.rpartition("@")
    parts = number.split(".")
    is_number = 2 <= len(parts) <= 3 and all(part.isascii() and part.isdigit() for part in parts)
    if not is_number or product not in ("", "tflite"):
        raise ValueError(f"'{text}' is not a release; write it like 2.14 or 2.16.1")
    if product != "tflite" and (found := _STAND_INS.get(number) or _find_litert(number)):
        return _litert(text, found)
    if found := _find_tflite(number):
        return _tflite(text, found)
    known = f"TFLite has {min(_TFLITE, key=_numbers)} to {max(_TFLITE, key=_numbers)}"
    if product != "tflite":
        known += f", and LiteRT {', '.join(sorted([*_LITERT, *_STAND_INS], key=_numbers))}"
    raise ValueError(f"there is no release {number} that this version of tflite-gate knows; {known}")


def _find_litert(number: str) -> str | None:
    """Finds a LiteRT release. With no patch number it is the series' first, whose models load on all the others."""
    return next((known for known in _LITERT if f"{known}.".startswith(f"{number}.")), None)


def _find_tflite(number: str) -> str | None:
    major, minor, *patch = number.split(".")
    series = f"{major}.{minor}"
    return series if series in _TFLITE and (not patch or int(patch[0]) <= _TFLITE[series]) else None


def _tflite(name: str, number: str) -> Release:
    return Release(name, _numbers(number), f"TFLite {number}")


def _litert(name: str, number: str) -> Release:
    return Release(name, _numbers(_LITERT[number]) + _numbers(number), f"LiteRT {number}")


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))
