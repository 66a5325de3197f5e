"""Finding the models among a source's arrays.

An array is a model if it has the `TFL3` identifier, even with one byte wrong or out of place, or if it has the
`_tflite` name that `xxd -i` gives.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Location
from tflite_gate.core.records import Record
from tflite_gate.core.text import line_of
from tflite_gate.model.c.preprocessor import STRING, Source, arguments, blank, expand, statement_start
from tflite_gate.model.c.sniff import HEAD_ELEMENTS, character, element, is_model_head, list_head
from tflite_gate.model.faults import ModelError
from tflite_gate.model.graph import Model
from tflite_gate.model.reader import parse

# The last two choices step over strings, and over the short rows of a table.
_OPENER = re.compile(rf'\{{(?:\s*\{{)?(?:\s*(?="))?|=\s*(?=")|{STRING}|\}}\s*,\s*\{{[^{{}}"]{{0,128}}(?=\}})')
_LIST_START = re.compile(r"[\s\\]*(?:[-(\d<]|[\w:]+(?:<[\w: ]+>)?[({]\s*[-\d])")
_HEAD = re.compile(rf"(?:[^,;]{{0,2048}},){{0,{HEAD_ELEMENTS}}}[^,;]{{0,64}}")
_INNER_LIST = re.compile(r"[^}]*\{[^{}]*,")
_BARE_START = re.compile(r'(?:\([\w ]+\)\s*)?[-\d"]')
# Each branch of an #if may declare the array and open its brace.
_DECLARED_AGAIN = re.compile(r"\s*[A-Za-z_][^;{}=]{0,400}=\s*\{")
_AFTER_STRINGS = re.compile(r"\s*[;,}]")
_MODEL_NAME = re.compile(r"(?:model|tflite)(?:_?data)?$", re.IGNORECASE)
_SMALLEST_MODEL = 64
_MOST_ARRAYS = 256
_RESTORE = "Write the array again from its .tflite file, with `tflite-gate export c-array`."

_STRING = re.compile(STRING)
_WORD = re.compile(r"([A-Za-z_]\w*)\s*(\()?|\[\[.*?\]\]|\[([^\]]*)\]|<(.*)>|\*", re.DOTALL)
_ALIGNMENT = re.compile(r"\b(?:_*align(?:ed|as)?_*|_Alignas)\b(?:\s*\(([^()]*)\))?")
_TYPE = re.compile(r"char|int|long|short|byte|BYTE|array|vector|(?:[us]|u?int)(?:8|16|32|64)(?:_t)?")
_WIDTH = re.compile(r"(?:\b[us]|int)(16|32|64)(?:_t)?\b|\b(long\s+long|short|int|long)\b")
_PLAIN_WIDTHS = {"short": 2, "int": 4, "long": 4}
_CONST = frozenset(("const", "constexpr", "__const"))
_KEYWORDS = _CONST | {
    "static", "extern", "inline", "volatile", "signed", "unsigned", "std", "constinit", "public", "private",
    "protected", "__attribute__", "__attribute", "__declspec",
    # Well-known macros that neither align nor make const.
    "PROGMEM", "DMAMEM", "FLASHMEM", "DRAM_ATTR", "IRAM_ATTR",
}  # fmt: skip

_CHUNK = 1 << 18
# Those that Python's own decoder would read differently from C.
_ODD_ESCAPE = re.compile(
    r"\\(?!x[0-9a-fA-F]{2}(?![0-9a-fA-F])|[0-3]|[abfnrtv\n])(?:x[0-9a-fA-F]*|[0-7]{1,3}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
)


class CArray(Record):
    """`declaration` is None for a bare list, as in a file that is made to be included. `fault` is (line, what).

    `neighbours` are the other models of the file, by name.
    """

    name: str
    line: int
    data: bytes
    declaration: Declaration | None = None
    is_string: bool = False
    fault: tuple[int, str] | None = None
    neighbours: list[tuple[str, bytes]] = []

    def parse(self) -> Model:
        """Raises ModelError, with the line."""
        if self.fault:
            line, fault = self.fault
            raise ModelError("c-syntax", f"array {self.name} {fault}, at line {line}", _RESTORE, Location(line=line))
        try:
            return parse(self.data)
        except ModelError as error:
            finding = error.finding
            finding.message = f"{self}: {finding.message.replace('the file', 'its content', 1)}"
            finding.location = finding.location.replace(line=self.line)
            finding.fix = _RESTORE if finding.details["cause"] == "truncated" else finding.fix
            raise

    def __str__(self) -> str:
        return f"array {self.name} (line {self.line})"


def take_arrays(source: Source, file_name: str) -> list[CArray]:
    """Returns the models, and cuts their elements from `source.code` so that later searches have little to read."""
    code = source.code
    arrays, kept, done = [], [], 0
    for array, start, end in _arrays(code, source, file_name):
        arrays.append(array)
        kept += [code[done:start], blank(code[start:end])]
        done = end
    source.code = "".join([*kept, code[done:]])
    for name, macro in source.macros.items():
        if macro.line and macro.body.startswith(("{", '"')):
            arrays += (array.replace(line=macro.line) for array, _, _ in _arrays(macro.body, source, name))
    for array in arrays:
        array.neighbours = [(other.name, other.data) for other in arrays if other is not array]
    return arrays


def _arrays(code: str, source: Source, default_name: str) -> Iterator[tuple[CArray, int, int]]:
    first = len(code) - len(code.lstrip())
    if _BARE_START.match(code, first) and is_model_head(_head(code, first)):
        is_string = code[first] == '"'
        content = read_strings(code, first) if is_string else read_list(code, first, len(code), 1)
        if _is_model(default_name, content, is_claimed=False):
            yield _array(code, default_name, first, None, is_string, content), first, len(code)
        return
    position = tried = 0
    while match := _OPENER.search(code, position):
        start = position = match.end()
        if match[0][0] in '"}' or _DECLARED_AGAIN.match(code, start):
            continue
        has_head = is_model_head(_head(code, start))
        if not has_head and "tflite[" not in code[max(start - 120, 0) : start].lower():
            continue
        begin = statement_start(code, match.start())
        declaration = parse_declaration(expand(code[begin : match.start()], source.macros))
        is_string = code.startswith('"', start)
        # `xxd -i model.tflite` gives such a name, whatever the file held.
        is_claimed = bool(declaration and _has_xxd_name(declaration)) and not is_string
        if not has_head and not is_claimed:
            continue
        if (tried := tried + 1) > _MOST_ARRAYS:
            raise GateError(f"the source holds more than {_MOST_ARRAYS} models; split it")
        name = declaration.name if declaration else default_name
        content = _strings(code, start) if is_string else _list(code, start, declaration.width if declaration else 1)
        if _is_model(name, content, is_claimed):
            at = code.find(name, begin, start)
            yield _array(code, name, at if at >= 0 else start, declaration, is_string, content), start, content.end
            position = content.end


def _has_xxd_name(declaration: Declaration) -> bool:
    is_plain = declaration.width == 1 and not declaration.dimension and "char" in declaration.text.split()
    return is_plain and "*" not in declaration.text and declaration.name.lower().endswith("_tflite")


def _head(code: str, start: int) -> bytes:
    if code.startswith('"', start):
        return read_strings(code, start, most=4 * HEAD_ELEMENTS).data[:HEAD_ELEMENTS] or _unclosed_string(code, start)
    match = _LIST_START.match(code, start) and _HEAD.match(code, start)
    return list_head(match[0]) if match and not _INNER_LIST.match(match[0]) else b""


def _unclosed_string(code: str, start: int) -> bytes:
    text = code[start + 1 : start + 4 * HEAD_ELEMENTS].partition("\n")[0].partition('"')[0].rstrip("\\")
    return read_strings(f'"{text}"', 0).data


def _list(code: str, start: int, width: int) -> Initializer:
    limit = end if (end := code.find(";", start)) >= 0 else len(code)
    stop = code.find("}", start, limit)
    if stop >= 0 and "{" in code[start:stop]:  # elements such as std::byte{0}
        stop = code.rfind("}", start, limit)
        stop = start + len(code[start:stop].rstrip("} \t\n"))
    content = read_list(code, start, limit if stop < 0 else stop, width)
    if stop < 0 and not content.fault:
        return Initializer(content.data, start + len(code[start:limit].rstrip()), "ends without its closing brace")
    return content


def _strings(code: str, start: int) -> Initializer:
    content = read_strings(code, start)
    if content.fault or _AFTER_STRINGS.match(code, content.end):
        return content
    return Initializer(content.data or _unclosed_string(code, start), content.end, "breaks off inside its string")


def _is_model(name: str, content: Initializer, is_claimed: bool) -> bool:
    """Code that recognises models holds their first bytes too."""
    if is_claimed or len(content.data) >= _SMALLEST_MODEL or content.fault:
        return True
    return content.data[4:8] == b"TFL3" and (len(content.data) > 8 or _MODEL_NAME.search(name) is not None)


def _array(
    code: str, name: str, position: int, declaration: Declaration | None, is_string: bool, content: Initializer
) -> CArray:
    fault = (line_of(code, content.end), content.fault) if content.fault else None
    return CArray(name, line_of(code, position), content.data, declaration, is_string, fault)


class Declaration(Record):
    """`leading_macros` and `macros` are the names that the file does not explain: before the array's, and all."""

    name: str
    width: int
    is_const: bool
    is_pointer: bool
    is_on_heap: bool
    dimension: str
    leading_macros: list[str]
    macros: list[str]
    text: str


def parse_declaration(text: str) -> Declaration | None:
    """`text` has its macros expanded. Returns None if it declares neither an array nor a pointer."""
    text = _STRING.sub("", text)
    words: list[str] = []
    calls: set[str] = set()
    name_at = dimension = None
    type_end, template, position = None, "", 0
    while match := _WORD.search(text, position):
        position = match.end()
        if match[1]:
            words.append(match[1])
            if match[2]:
                calls.add(match[1])
                position = arguments(text, position - 1)[1]
        elif match[3] is not None and words and name_at is None:
            name_at, dimension = len(words) - 1, match[3]
        elif match[4] is not None or match[0] == "*":
            type_end, template = len(words), match[4] or template
    is_pointer = name_at is None and not template
    if name_at is None:
        names = [n for n in range(type_end or len(words), len(words)) if words[n] not in _KEYWORDS | calls]
        if not names:
            return None
        name_at = next((n for n in names if not words[n].isupper()), names[0])
    leading = [word for word in words[:name_at] if _is_unexplained(word)]
    if leading and not any(map(_TYPE.fullmatch, words[:name_at])):
        leading.pop()  # the type, under a name of the project's
    element_type, _, size = template.partition(",")
    return Declaration(
        words[name_at],
        _width(" ".join([*words[:name_at], element_type])),
        not _CONST.isdisjoint([*words, *element_type.split()]),
        is_pointer,
        "vector" in words,
        (dimension or size).strip(),
        leading,
        leading + [word for word in words[name_at + 1 :] if _is_unexplained(word)],
        text,
    )


def alignments(text: str) -> list[str]:
    """Returns the argument of each alignment specifier or attribute, which is empty for a bare `aligned`."""
    return _ALIGNMENT.findall(text)


def _is_unexplained(word: str) -> bool:
    return not (word in _KEYWORDS or _TYPE.fullmatch(word) or _ALIGNMENT.fullmatch(word))


def _width(type_words: str) -> int:
    match = _WIDTH.search(type_words)
    if match is None or "char" in type_words.split():
        return 1
    return int(match[1]) // 8 if match[1] else _PLAIN_WIDTHS.get(match[2], 8)


class Initializer(Record):
    """With a `fault`, `data` holds what came before it, and `end` is its position."""

    data: bytes
    end: int
    fault: str | None = None


class _Elements(dict[str, bytes]):
    """An array of millions has only a few hundred distinct spellings."""

    def __init__(self, width: int) -> None:
        self._width = width

    def __missing__(self, text: str) -> bytes:
        try:
            value = element(text)
            self[text] = value.to_bytes(self._width, "little", signed=value < 0)
        except (ValueError, OverflowError):
            raise KeyError(text) from None
        return self[text]


def read_list(code: str, start: int, stop: int, width: int) -> Initializer:
    """Reads a comma-separated list of elements of `width` bytes."""
    elements = _Elements(width)
    pieces: list[bytes] = []
    while start < stop:
        end = comma if (comma := code.find(",", start + _CHUNK, stop)) >= 0 else stop
        chunk = code[start:end]
        if end == stop:
            chunk = chunk.rstrip(" \t\n\f\v\\").removesuffix(",")
        if width == 1 and (data := _plain_hex(chunk)):
            pieces.append(data)
        elif chunk:
            items = chunk.split(",")
            try:
                pieces.append(b"".join(map(elements.__getitem__, items)))
            except KeyError as error:
                bad = error.args[0]
                good = items[: items.index(bad)]
                position = start + sum(len(item) + 1 for item in good) + len(bad) - len(bad.lstrip())
                fault = f"has `{' '.join(bad.split())[:40]}` where a value of {width * 8} bits belongs"
                return Initializer(b"".join([*pieces, *map(elements.__getitem__, good)]), position, fault)
        start = end + 1
    return Initializer(b"".join(pieces), stop)


def _plain_hex(chunk: str) -> bytes | None:
    """Decodes the usual `0x1c, 0x00` without a step for each element."""
    packed = chunk.encode("latin-1").translate(None, b" \t\n") + b","
    count, rest = divmod(len(packed), 5)
    if rest or packed[::5] != b"0" * count or packed[1::5].lower() != b"x" * count or packed[4::5] != b"," * count:
        return None
    digits = bytearray(2 * count)
    digits[::2], digits[1::2] = packed[2::5], packed[3::5]
    try:
        return bytes.fromhex(digits.decode("latin-1"))
    except ValueError:
        return None


def read_strings(code: str, start: int, most: int | None = None) -> Initializer:
    """Reads adjacent string literals, without their final zero. `most` limits the characters that are read."""
    literals = []
    end = start
    for match in _STRING.finditer(code, start):
        if code[end : match.start()].strip(" \t\n\\") or (most and end - start > most):
            break
        literals.append(match[0][1:-1].replace("\\\n", ""))
        end = match.end()
    # A line splice ends an escape, as a closing quote does, and decodes to nothing.
    text = "\\\n".join(literals)
    faults: list[str] = []

    def respell(match: re.Match[str]) -> str:
        try:
            data = chr(int(match[0][2:], 16)).encode() if match[0][1] in "uU" else bytes([character(match[0])])
        except ValueError:
            faults.append(match[0])
            return "?"
        return "".join(f"\\{byte:03o}" for byte in data)

    text = _ODD_ESCAPE.sub(respell, text[:most].rstrip("\\") if most else text)
    data = text.encode("latin-1").decode("unicode_escape").encode("latin-1")
    if faults and not most:
        fault = f"has the escape `{faults[0][:40]}`, which is not a byte"
        return Initializer(data, max(code.find(faults[0], start), start), fault)
    return Initializer(data, end)
