"""A golden's manifest.json. This module needs no numpy, because the static tier reads it too."""

from __future__ import annotations

import json
import os
from stat import S_ISREG

from tflite_gate.core.decoding import Decoder, Malformed, parse_json, read_object, split_format
from tflite_gate.core.errors import GateError
from tflite_gate.core.records import Record, plain
from tflite_gate.model.faults import is_lfs_pointer
from tflite_gate.model.ports import Entry, Port
from tflite_gate.model.reader import MAX_RANK
from tflite_gate.model.schema import TENSOR_TYPES
from tflite_gate.project.layout import MANIFEST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

FORMAT = 2
_FORMAT_KEY = "tflite_gate_golden"
_CASES_START = b'\n  "cases": ['


class DamagedGolden(Exception):
    """A golden cannot be read. The message completes the sentence "the golden ..."."""


class StoredOutput(Record):
    """One output of a case. `hash` is of its values rounded to 3 decimals, and serves only to make diffs readable."""

    shape: tuple[int, ...]
    hash: str
    non_finite: int = 0


class StoredCase(Record):
    """`logits` is empty for a case that the run for logits did not reach."""

    name: str
    signature: str | None
    pin: str
    real: bool
    outputs: list[StoredOutput]
    rejected: str | None = None
    logits: list[StoredOutput] = []


class Manifest(Record):
    """What a golden was recorded from. `arrays` names its .npz file, which keeps `sample` elements of an output.

    `roles` says, by the name of an array, what its output holds. `logits` are the entries of the copy of the model
    that shows the logits. `class_names` holds each list of names under the place that it came from. A golden
    of bytes that a test made `has_file` false.
    """

    model_sha256: str
    environment: dict[str, str]
    entries: list[Entry]
    holds_checkpoints: bool = False
    sample: int | None = None
    arrays: str = ""
    format: int = FORMAT
    has_file: bool = True
    roles: dict[str, str] = {}
    logits: list[Entry] = []
    logit_sample: int | None = None
    class_names: dict[str, list[str]] = {}
    cases: list[StoredCase] = []


def dump_manifest(manifest: Manifest) -> bytes:
    """Returns JSON with one line for each case, so that a diff shows the cases that changed."""
    fields = plain(manifest.replace(cases=[]))
    head = {_FORMAT_KEY: fields.pop("format"), **fields}
    cases = ",\n".join(f"    {json.dumps(plain(case))}" for case in manifest.cases)
    return json.dumps(head, indent=2).removesuffix("[]\n}").encode() + f"[\n{cases}\n  ]\n}}\n".encode()


def read_file(folder: str, name: str) -> bytes:
    """Reads one of a golden's files. Raises OSError, or DamagedGolden for an LFS pointer or a merge conflict."""
    path = os.path.join(folder, name)
    if not S_ISREG(os.stat(path).st_mode):  # a link to a device or a pipe would never end
        raise DamagedGolden(f"has something other than a file for {name}")
    with open(path, "rb") as file:
        content = file.read()
    if is_lfs_pointer(content):
        raise DamagedGolden(f"has a Git LFS pointer for {name}; run `git lfs pull`")
    if name.endswith(".json") and b"\n<<<<<<< " in b"\n" + content:
        raise DamagedGolden(f"has an unresolved merge conflict in {name}")
    return content


def read_manifest(folder: str, *, needs_cases: bool = True) -> Manifest | None:
    """Returns None if there is no manifest. Raises DamagedGolden, or GateError for one of a later format."""
    try:
        content = read_file(folder, MANIFEST)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise GateError(f"cannot read the golden {folder}: {error.strerror}") from None
    if not needs_cases and (start := content.find(_CASES_START)) > 0:
        try:
            return parse_manifest(content[:start] + b'"cases": []}', folder)
        except DamagedGolden:  # a formatter may have moved the cases from the end
            pass
    return parse_manifest(content, folder)


def readable_manifests(folders: Iterable[str]) -> Iterator[Manifest]:
    """Yields the manifests of the outputs, without their cases. A damaged one is for `simulate` to report."""
    for folder in folders:
        try:
            manifest = read_manifest(folder, needs_cases=False)
        except DamagedGolden:
            continue
        if manifest and not manifest.holds_checkpoints:
            yield manifest


def parse_manifest(content: bytes, folder: str) -> Manifest:
    try:
        document = parse_json(content, object_hook=_decode_case_early)
        version, fields = split_format(document, _FORMAT_KEY, FORMAT, f"the golden {folder}")
        return _manifest(fields).replace(format=version)
    except Malformed as misfit:
        raise DamagedGolden(f"has a damaged {MANIFEST} ({misfit})") from None


def _manifest(document: Any) -> Manifest:
    manifest = _DECODER.record(Manifest, document, environment=read_object)
    if any(mark in manifest.arrays for mark in "/\\:\0") or not manifest.arrays.endswith(".npz"):
        raise Malformed("must name a file in the golden's own folder", ".arrays")
    for name, sample in (("sample", manifest.sample), ("logit_sample", manifest.logit_sample)):
        if sample is not None and sample < 1:
            raise Malformed("must be at least 1", f".{name}")
    logits = {entry.key: len(entry.outputs) for entry in manifest.logits}
    outputs = {entry.key: len(entry.outputs) for entry in manifest.entries}
    for n, case in enumerate(manifest.cases):
        if case.signature not in outputs:
            raise Malformed("is none of the entries", f".cases[{n}].signature")
        if len(case.outputs) != (outputs[case.signature] if case.rejected is None else 0):
            raise Malformed("has the wrong number of outputs", f".cases[{n}]")
        if len(case.logits) not in (0, logits.get(case.signature)):
            raise Malformed("has the wrong number of logits", f".cases[{n}]")
    return manifest


def _decode_case_early(fields: dict[str, Any]) -> Any:
    """Decodes each case as it is parsed, to save memory. A damaged one is left to `_manifest`, which can name it."""
    try:
        return _DECODER.record(StoredCase, fields) if "pin" in fields else fields
    except Malformed:
        return fields


def _validate_port(port: Port) -> None:
    _validate_shape(port)
    if port.type not in TENSOR_TYPES or (port.scale is not None and "int" not in port.type):
        raise Malformed(f"cannot have the type '{port.type}'")


def _validate_shape(owner: Port | StoredOutput) -> None:
    if len(owner.shape) > MAX_RANK or not all(0 <= size < 1 << 31 for size in owner.shape):
        raise Malformed("is not a list of sizes", ".shape")


_DECODER = Decoder(validators={Port: _validate_port, StoredOutput: _validate_shape})
