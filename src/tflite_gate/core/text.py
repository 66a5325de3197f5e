"""Users' files as text. The commit hook imports this module, so charset-normalizer is imported only for a call."""

from __future__ import annotations

from io import BytesIO, TextIOWrapper
from itertools import islice

from tflite_gate.core.errors import GateError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import IO

# These are for text that starts with zero bytes. If they were always offered, short files would pass for UTF-16.
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "gb2312"]
_SAMPLED_LINES, _SCORED_BYTES, _STEPS = 100, 2048, 32
_NAME_IT = "save it as UTF-8, or name its encoding in the config, as in `encoding: shift_jis`"


class UnreadableText(GateError, ValueError):
    """A file's bytes are not text. The message follows the file's name."""


def find_encoding(stream: IO[bytes]) -> str:
    """Returns the documented encoding that fits a file best, and rewinds the file. Raises UnreadableText."""
    from charset_normalizer import from_bytes

    # Lines of plain ASCII say nothing about the encoding, and a file may be too large to hold.
    lines = TextIOWrapper(stream, "latin-1", newline="")
    sample = "".join(islice((it for it in lines if not it.isascii() or "\0" in it), _SAMPLED_LINES)).encode("latin-1")
    lines.detach().seek(0)
    size = min(len(sample) or 1, _SCORED_BYTES)
    if 0 in sample[:4]:
        # The sample stops at the first byte of a line's end, so the others are added.
        candidates, steps, padded = _WIDE_ENCODINGS, 1, sample + bytes(-len(sample) % 4)
    else:
        # The library passes over valid UTF-8 if it finds the text odd, as it does "20 °C". It averages that score over
        # its steps, so blank ones keep UTF-8 under the limit, and leave the order of the other encodings as it is.
        candidates, steps, padded = _ENCODINGS, _STEPS, sample.ljust(max(len(sample), size * _STEPS) // 2 * 2 + 2)
    best = from_bytes(padded, steps, size, threshold=100, cp_isolation=candidates, preemptive_behaviour=False).best()
    if best is None:
        raise UnreadableText(f"it is not text in UTF-8, UTF-16, Windows-1252 or GB2312: {_NAME_IT}")
    return best.encoding


def text_lines(stream: IO[bytes], encoding: str | None) -> Iterator[str]:
    """Yields a file's lines without their ends. `encoding` is the config's key. Raises UnreadableText."""
    encoding = encoding or find_encoding(stream)
    try:
        with TextIOWrapper(stream, encoding) as text:
            for line in text:
                yield line.removeprefix("\ufeff").rstrip("\n")
    except LookupError:
        raise UnreadableText(f"`encoding: {encoding}` names no text encoding; try utf-8, shift_jis or big5") from None
    except UnicodeError as error:
        raise UnreadableText(f"it is not {encoding} text ({getattr(error, 'reason', error)}): {_NAME_IT}") from None


def source_text(data: bytes | memoryview) -> str:
    """Returns a C source with LF line ends and one character for each byte, which is what its string literals hold.

    The encoding of its comments does not matter then. Only UTF-16 must be converted first. Raises UnreadableText.
    """
    if 0 in data[:4] or data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        try:
            data = "\n".join(text_lines(BytesIO(data), None)).encode()
        except UnreadableText:
            raise UnreadableText("it starts like UTF-16 text, but is damaged or binary: save it as UTF-8") from None
    text = str(data, "latin-1").removeprefix("\xef\xbb\xbf")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
