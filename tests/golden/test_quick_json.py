import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tflite_gate.core import decoding

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)


def outcome(loads, content):
    try:
        return repr(loads(content, object_hook=lambda fields: list(fields.items())))
    except ValueError as error:
        return type(error), str(error)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    VALUES,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.none() | st.integers(0, 20),
    st.text(" \n\f,1", max_size=2),
)
@example({"a": 1}, "utf-8", None, ",")
def test_gives_what_the_module_gives(value, encoding, cut, tail):
    content = (json.dumps(value, ensure_ascii=False)[:cut] + tail).encode(encoding)
    assert outcome(decoding.loads, content) == outcome(json.loads, content)


def test_does_without_the_scanner(monkeypatch):
    monkeypatch.delattr("_json.make_scanner")
    assert decoding.loads(b'{"a": [1.5]}') == {"a": [1.5]}
    with pytest.raises(ValueError, match="Expecting value"):
        decoding.loads(b"[")
