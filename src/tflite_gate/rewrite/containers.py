"""Puts new versions of models in the place of the old ones, in a C source or a bundle. All else stays as it is."""

from __future__ import annotations

import re
import struct
import zlib
from codecs import BOM_UTF8
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from tflite_gate.core.archives import check_unpacking
from tflite_gate.core.errors import GateError
from tflite_gate.core.text import source_text
from tflite_gate.core.units import aligned
from tflite_gate.model.c.arrays import CArray
from tflite_gate.model.c.preprocessor import STRING, Source
from tflite_gate.model.c.storage import review_arrays, words

_COMMENT = r"//[^\n]*|/\*.*?\*/"
_ELEMENTS = re.compile(rf'{_COMMENT}|((?=[-\d"])(?:[-\w\s,\\]+|{_COMMENT}|{STRING})+)', re.DOTALL)
_NAMED_NUMBER = re.compile(
    r"\b(?P<name>[A-Za-z_]\w*)(?P<between>[\s=\[({]{1,80})(?P<number>0[xX][0-9a-fA-F]{1,16}|[1-9]\d{0,18})(?=[uUlL]*\b)"
)
_SIZE_WORDS = frozenset(("len", "length", "size", "bytes"))
_OTHER_SUBJECTS = frozenset(("arena", "input", "output", "heap", "stack"))
_BYTES_A_LINE = 12  # as xxd has it

_ZIP_HEADER_BYTES = 30
_ZIP_PADDING = struct.Struct("<HHH")  # the extra field of Android's zipalign: its id, its size and the alignment
_ZIP_PADDING_ID, _ZIP_ALIGNMENT = 0xD935, 16

# The new bytes of models, by their names as members. A file's only array is called None.
Replacements = Mapping["str | None", bytes]


def source_with(content: bytes, path: str, models: Replacements) -> bytes:
    """Returns the C source with new elements in these arrays, and the new size wherever it stated the old one.

    Raises GateError if the result does not read back as those models.
    """
    text = source_text(content)
    for member, data in models.items():
        array = _array(text, path, member)
        data = data.ljust(aligned(len(data), _width(array)), b"\0")
        text = _with_size(_with_elements(text, array, data), array, data)
        if not any(name == member and new.data == data for new, name, _, _ in review_arrays(text, path)):
            raise GateError(
                f"{array} is written in a way that cannot be replaced; "
                "name a .tflite file with -o, and make the array from that"
            )
    return _saved_like(content, text)


def headers_with(content: bytes, path: str, models: Replacements) -> dict[str, bytes]:
    """Returns the new content of each header of the C source that states the old size of one of these arrays."""
    text, changed = source_text(content), {}
    arrays = [(_array(text, path, member), data) for member, data in models.items()]
    for header in Source(text, path).included:
        old = new = source_text(saved := Path(header).read_bytes())
        for array, data in arrays:
            new = _with_size(new, array, data)
        if new != old:
            changed[header] = _saved_like(saved, new)
    return changed


def _array(text: str, path: str, member: str | None) -> CArray:
    return next(array for array, name, _, _ in review_arrays(text, path) if name == member)


def _saved_like(content: bytes, text: str) -> bytes:
    line_end = b"\r\n" if b"\r" in content else b"\n"
    return BOM_UTF8 * content.startswith(BOM_UTF8) + text.encode("latin-1").replace(b"\n", line_end)


def _width(array: CArray) -> int:
    return array.declaration.width if array.declaration else 1


def _with_elements(text: str, array: CArray, data: bytes) -> str:
    start = len(text) - len(text.split("\n", array.line - 1)[-1])
    # Each element takes at least a character, so no shorter run can be the model's.
    runs = (it for it in _ELEMENTS.finditer(text, start) if len(it[1] or "") >= len(array.data) // _width(array))
    if not (run := next(runs, None)):
        return text
    old, width = run[1].rstrip(" \t\n\\"), _width(array)
    rows = [data[n : n + _BYTES_A_LINE * width] for n in range(0, len(data), _BYTES_A_LINE * width)]
    if array.is_string:
        lines = ['"\\x' + row.hex(" ").replace(" ", "\\x") + '"' for row in rows]
    else:
        lines = ["0x" + ", 0x".join(reversed(row[::-1].hex(" ", width).split())) + "," for row in rows]
    indent = re.search(r"\n([ \t]*)", old)
    separator = " \\" * ("\\\n" in old) + "\n" + (indent[1] if indent else "  ")
    return text[: run.start()] + separator.join(lines).removesuffix(",") + text[run.start() + len(old) :]


def _with_size(text: str, old: CArray, data: bytes) -> str:
    """Corrects the array's dimension, and the constants that are named as a length and have the old one."""
    width = _width(old)
    before, after = len(old.data), aligned(len(data), width)
    sizes = {before + old.is_string: after + old.is_string, before // width: after // width, before: after}
    # Only its name tells the length of an array from that of a neighbour which is as long.
    has_twin = any(len(other) == before for _, other in old.neighbours)

    def corrected(match: re.Match[str]) -> str:
        name, number = match["name"], int(match["number"], 0)
        *subject, last = words(name) or [""]
        is_own = subject == words(old.name) if has_twin else _OTHER_SUBJECTS.isdisjoint(subject)
        if number in sizes and (name == old.name or (last in _SIZE_WORDS and is_own)):
            return f"{name}{match['between']}{sizes[number]}"
        return match[0]

    return _NAMED_NUMBER.sub(corrected, text)


def bundle_with(content: bytes, models: Replacements) -> bytes:
    """Returns the bundle with these members replaced. Each is stored whole and aligned, since MediaPipe maps them."""
    try:
        return _rewritten_bundle(content, models)
    except (BadZipFile, EOFError, RuntimeError, ValueError, struct.error, zlib.error) as error:
        raise GateError(f"the bundle cannot be written again ({error}); zip its files anew, with `zip -0`") from None


def _rewritten_bundle(content: bytes, models: Replacements) -> bytes:
    file = BytesIO()
    with ZipFile(BytesIO(content)) as old, ZipFile(file, "w") as new:
        check_unpacking(old, len(content))
        for entry in old.infolist():
            name, prefix = entry.filename, f"{entry.filename}/"
            inner: Replacements = {it[len(prefix) :]: models[it] for it in models if it and it.startswith(prefix)}
            data = models.get(name) or old.read(entry)
            copy = ZipInfo(name, entry.date_time)
            start = file.tell() + _ZIP_HEADER_BYTES + len(name.encode()) + _ZIP_PADDING.size
            gap = -start % _ZIP_ALIGNMENT
            copy.extra = _ZIP_PADDING.pack(_ZIP_PADDING_ID, 2 + gap, _ZIP_ALIGNMENT) + bytes(gap)
            copy.external_attr = entry.external_attr
            new.writestr(copy, bundle_with(data, inner) if inner else data)
    return file.getvalue()
