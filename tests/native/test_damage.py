"""Stored files that an edit, a merge or a full disk has spoilt."""

import json
from functools import partial
from math import inf, nan
from pathlib import Path

import pytest

from tflite_gate.checks.device.coverage import parse_fallbacks
from tflite_gate.checks.latency.verdict import parse_baseline
from tflite_gate.core import progress
from tflite_gate.goldens.manifest import DamagedGolden
from tflite_gate.goldens.store import FALLBACKS, LATENCY, load_attachment
from tflite_gate.runners.cache import cached_folder

BASELINE = json.loads(Path(__file__).with_name("format-1").joinpath(LATENCY).read_text())
FALLBACK = {"op": "SOFTMAX", "subgraph": 0, "operator": 15}
PARSERS = {LATENCY: partial(parse_baseline, folder="."), FALLBACKS: parse_fallbacks}


def without(fields, name):
    return {key: value for key, value in fields.items() if key != name}


@pytest.mark.parametrize(
    ("name", "document", "cause"),
    [
        *((LATENCY, without(BASELINE, field), f"'{field}' is missing") for field in BASELINE),
        (LATENCY, [], "it is not an object"),
        (LATENCY, BASELINE | {"tflite_gate_latency": "1"}, "'tflite_gate_latency' is not a whole number"),
        (LATENCY, BASELINE | {"p90_ms": 1}, "'p90_ms' does not belong there"),
        (LATENCY, BASELINE | {"setup": None}, "'setup' is not an object"),
        (LATENCY, BASELINE | {"p95_ms": "1"}, "'p95_ms' is not a number"),
        (LATENCY, BASELINE | {"round_p95_ms": [1]}, "'round_p95_ms' must hold 4 to 40 times"),
        (LATENCY, BASELINE | {"round_p95_ms": [1] * 41}, "'round_p95_ms' must hold 4 to 40 times"),
        (LATENCY, BASELINE | {"round_p95_ms": [1, 10**400]}, "'round_p95_ms[1]' is too large"),
        *((LATENCY, BASELINE | {"round_p95_ms": [it]}, "'round_p95_ms[0]' is not a time") for it in (0, inf, nan)),
        *((FALLBACKS, [without(FALLBACK, field)], f"'[0].{field}' is missing") for field in FALLBACK),
        (FALLBACKS, [FALLBACK, FALLBACK | {"operator": inf}], "'[1].operator' is not a whole number"),
        (FALLBACKS, ["SOFTMAX"], "'[0]' is not an object"),
    ],
)
def test_a_field_that_does_not_fit_is_named(name, document, cause):
    Path(name).write_text(json.dumps(document))
    with pytest.raises(DamagedGolden) as damage:
        load_attachment(".", name, PARSERS[name])
    assert str(damage.value) == f"has a damaged {name} ({cause})"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "it is empty"), (b'{"setup":', "cut short"), (b"\xff\xff", "is not JSON"), (b"[" * 99_999, "is not JSON")],
    ids=["empty", "cut", "binary", "deep"],
)
def test_a_file_that_is_not_json_is_named(content, cause):
    Path(LATENCY).write_bytes(content)
    with pytest.raises(DamagedGolden, match=cause):
        load_attachment(".", LATENCY, PARSERS[LATENCY])


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("who"), lambda path: path.write_text("")])
def test_a_damaged_cache_entry_is_named_and_made_again(spoil, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("TFLITE_GATE_CACHE", str(tmp_path / "cache"))
    made = []

    def library():
        return cached_folder("entry", lambda folder: made.append((folder / "lib.so").write_text("whole"))) / "lib.so"

    with progress.shown():
        path = library()
        assert (library(), len(made), capsys.readouterr().err) == (path, 1, "")
        spoil(path)
        assert (library().read_text(), len(made)) == ("whole", 2)
    assert capsys.readouterr().err == f"{path.parent} is damaged, so it is made again\n"
