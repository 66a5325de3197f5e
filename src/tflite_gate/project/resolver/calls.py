"""The Add calls of a source, and the operator that each method of MicroMutableOpResolver adds."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tflite_gate.core.records import Record
from tflite_gate.model.c.arrays import read_strings
from tflite_gate.model.c.preprocessor import Source, arguments, line_of, statement_start
from tflite_gate.model.graph import OperatorCode
from tflite_gate.model.schema import OPERATORS
from tflite_gate.targets.operators import MICRO_CUSTOMS

# An operator as a resolver tells it from others: its name, and whether it is custom.
Key = tuple[str, bool]

_IRREGULAR = {
    "BATCH_MATMUL": "AddBatchMatMul",
    "CUMSUM": "AddCumSum",
    "PADV2": "AddPadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "AddUnidirectionalSequenceLSTM",
}
METHODS: dict[Key, str] = {
    **{(name, False): _IRREGULAR.get(name) or "Add" + name.title().replace("_", "") for name in OPERATORS},
    **{(name, True): name.replace("Signal", "Add") for name in MICRO_CUSTOMS if name.startswith("Signal")},
    ("CIRCULAR_BUFFER", True): "AddCircularBuffer",
    ("TFLM_DECODE", True): "AddDecode",
    ("TFLite_Detection_PostProcess", True): "AddDetectionPostprocess",
    ("ethos-u", True): "AddEthosU",
}
# Forks differ in their capitals.
_OPERATORS = {method.lower(): key for key, method in METHODS.items()}

_METHOD = re.compile(r"Add(?<!\wAdd)\w+(?=\s*\()")
_RECEIVER = re.compile(r"(?:\(\s*\*\s*(\w+)\s*\)|\b(\w+)(\s*\(\s*\))?)\s*(\.|->)\s*\Z")
_BETWEEN_CALLS = re.compile(
    r"[\s)]*(?:([=!]=)\s*(kTfLiteOk|kTfLiteError|0))?[\s)]*(&&|\|\||and\b|or\b)[\s(!*]*(?:[\w()]+(?:\.|->))*\s*"
)
_BEFORE_CALL = re.compile(r"(?:(!)|\b(kTfLiteOk|kTfLiteError)\s*([=!]=))[\s(]*(?:\w+(?:\.|->))*\Z")
_IS_CHECKED = re.compile(r"ENSURE|RETURN|ASSERT|\breturn\b|\bif\s*\((?![^()]*\)\s*\w)")
_IS_CHOSEN = re.compile(r"\b(?:else(?!\s+if\b)|case|default)\b[^;{}]*\{?[^{}]*\Z")


def key_of(code: OperatorCode) -> Key:
    return code.name, code.is_custom


def added_by(method: str) -> Key | None:
    return _OPERATORS.get(method.lower())


def call_for(key: Key) -> str:
    """Returns a call such as `AddConv2D()`, or the `AddCustom` call for a kernel that the firmware brings."""
    if key in METHODS:
        return f"{METHODS[key]}()"
    literal = re.sub(rb'[^ -~]|["\\?]', lambda match: b"\\%03o" % match[0][0], key[0].encode()).decode()
    return f'AddCustom("{literal}", {registration_for(key)}())'


def registration_for(key: Key) -> str:
    """Returns the customary name of the function that returns a kernel."""
    return "Register_" + re.sub(r"[^A-Z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key[0]).upper())


class Call(Record):
    """One Add call. `operator` is None for a custom one whose name cannot be read.

    `is_checked`: its failure stops the set-up. `is_chosen`: it is in one arm of an `else` or `switch`.
    `skipped_by` is the `&&` or `||` that keeps it from running.
    """

    operator: Key | None
    method: str
    argument: str
    receiver: str
    spelling: str
    position: int
    line: int
    is_checked: bool
    is_chosen: bool
    skipped_by: str | None


def find_calls(code: str, bare: str, source: Source) -> Iterator[Call]:
    """`bare` is `code` with its strings blanked."""
    previous: Call | None = None
    previous_end = 0
    for match in _METHOD.finditer(bare):
        method, start = match[0], match.start()
        if added_by(method) is None and method != "AddBuiltin":
            continue
        values, end = arguments(code, code.index("(", match.end()))
        begin = statement_start(bare, start)
        receiver = _RECEIVER.search(bare, max(begin, start - 200), start)
        previous = Call(
            _operator(method, values, source),
            method,
            values[-1] if values else "",
            receiver[1] or receiver[2] if receiver else "this",
            "".join(receiver[0].split()) if receiver else "",
            start,
            line_of(code, start),
            _IS_CHECKED.search(bare, begin, start) is not None,
            _is_chosen(bare, start),
            _skipped_by(bare, previous, previous_end, start) if previous else None,
        )
        previous_end = end
        yield previous


def _operator(method: str, values: list[str], source: Source) -> Key | None:
    first = values[0] if values else ""
    if method == "AddBuiltin":
        match = re.search(r"BuiltinOperator_(\w+)", first)
        return (match[1], False) if match else None
    if method != "AddCustom":
        return added_by(method)
    if "GetString_ETHOSU" in first:
        return "ethos-u", True
    literal = first if first.startswith('"') else source.definition(first.rpartition(":")[2]) or ""
    return (read_strings(literal, 0).data.decode(errors="replace"), True) if literal.startswith('"') else None


def _is_chosen(bare: str, position: int) -> bool:
    start = statement_start(bare, position)
    block = max(bare.rfind("{", 0, position), bare.rfind("}", 0, position), 0)
    opener = bare[statement_start(bare, block) : block] if bare[block] == "{" else ""
    return any(map(_IS_CHOSEN.search, (bare[start:position], opener))) or "switch" in opener


def _skipped_by(bare: str, previous: Call, previous_end: int, start: int) -> str | None:
    """kTfLiteOk is 0, so a call that succeeds is false."""
    between = _BETWEEN_CALLS.fullmatch(bare, previous_end, start)
    if between is None:
        return None
    comparison, status, symbol = between[1], between[2], {"and": "&&", "or": "||"}.get(between[3], between[3])
    before = _BEFORE_CALL.search(bare, max(previous.position - 200, 0), previous.position)
    if before and before[3]:
        comparison, status = before[3], before[2]
    is_true = comparison is not None and (comparison == "==") == (status != "kTfLiteError")
    is_true ^= bool(before and before[1])
    return symbol if previous.skipped_by == symbol or is_true == (symbol == "||") else None
