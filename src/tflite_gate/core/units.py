"""Parses and formats numbers, sizes, clocks and ratios."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
MHZ = 1_000_000

# On a data sheet and in a linker script, "K" and "KB" are 1024 bytes. SI's "kB" is 1000.
_SI_UNITS = {"kB": 1000}
_BINARY_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + ending: size for prefix, size in (("k", KIB), ("m", MIB), ("g", GIB)) for ending in ("", "b", "ib")
}
_HERTZ = {"": 1, "hz": 1, "khz": 1000, "mhz": MHZ, "ghz": 1000 * MHZ}
_INVISIBLE = " \t\r\n\xa0\u200b\u202f\ufeff\x1a"


def parse_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        hint = "; write decimals with a point and no thousands separator" if "," in text else ""
        raise ValueError(f"'{text}' is not a number{hint}") from None
    if value - value != 0:
        raise ValueError(f"'{text}' is not a finite number")
    return value


def parse_ratio(text: str) -> float:
    """Parses a ratio such as `2%` or `0.02`."""
    return parse_number(text[:-1]) / 100 if text.endswith("%") else parse_number(text)


def parse_size(text: str) -> int:
    """Parses a size such as `80KiB`, `80 kB`, `1.5M`, `81920` or `0x14000` into bytes."""
    digits = text.rstrip("BbEeGgIiKkMmSsTtYy")
    unit = text[len(digits) :]
    try:
        if text[:2].lower() == "0x":
            size = int(text, 16)
        else:
            size = round(parse_number(digits) * (_SI_UNITS.get(unit) or _BINARY_UNITS[unit.lower()]))
    except (KeyError, ValueError, OverflowError):
        raise ValueError(f"'{text}' is not a size; write it like 81920, 80KiB, 80 kB or 1.5MiB") from None
    if size < 0:
        raise ValueError(f"'{text}' is a negative size")
    if size >> 64:
        raise ValueError(f"'{text}' is larger than any memory")
    return size


def format_size(size: int) -> str:
    for name, unit in (("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size >= unit:
            return f"{size / unit:.1f}".removesuffix(".0") + f" {name}"
    return f"{size} B"


def parse_clock(text: str) -> int:
    """Parses a clock such as `168MHz`, `1 GHz` or `168000000` into hertz."""
    digits = text.rstrip("GgHhKkMmZz")
    try:
        clock = round(parse_number(digits) * _HERTZ[text[len(digits) :].lower()])
    except (KeyError, ValueError, OverflowError):
        clock = 0
    if clock < MHZ:  # most likely a number of megahertz without its unit
        raise ValueError(f"'{text}' is not a clock of 1 MHz or more; write it like 168MHz")
    return clock


def format_clock(hertz: int) -> str:
    return f"{hertz / MHZ:g} MHz"


def milliseconds(ms: float) -> str:
    return f"{ms:.3g} ms" if ms < 100 else f"{ms:,.0f} ms"


def format_shape(shape: Iterable[int]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def format_revision(revision: str) -> str:
    """Shortens a commit's whole hash, which is how a pipeline names the base."""
    return revision[:10] if len(revision) in (40, 64) and not revision.strip("0123456789abcdef") else revision


def count(number: int, noun: str) -> str:
    """Formats a number with its noun, as in `1 case` and `2 cases`."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('box') else 's'}"


def some(names: Iterable[object], most: int = 5) -> str:
    """Lists the first names and counts the rest, as in `a, b, c and 7 more`."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def trimmed(text: str) -> str:
    return text.strip(_INVISIBLE)


def aligned(size: int, alignment: int) -> int:
    return size + -size % alignment


def format_length(seconds: float) -> str:
    """Words how long a recording lasts."""
    unit, size = ("h", 3600) if seconds >= 3600 else ("min", 60) if seconds >= 60 else ("s", 1)
    return f"{round(seconds / size, 1):,g} {unit}"
