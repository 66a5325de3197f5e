"""The config is read with some of PyYAML's parts, so it is held to the whole library."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from support.needs import REPOSITORY
from tflite_gate.core.errors import GateError
from tflite_gate.project.document import compose

PIECES = [*"ab: -\n\n[]{},'\"#|>?\\模", "\r\n", ": ", "- ", "\n  ", "---", "!t ", "\\x4", "\\U00110000", "%"]


def outline(node):
    if node is None:
        return None
    if isinstance(node, tuple):
        return [outline(it) for it in node]
    value = node.value if isinstance(node.value, str) else [outline(it) for it in node.value]
    return type(node).__name__, getattr(node, "style", None), node.start_mark.line, node.start_mark.column, value


@pytest.mark.parametrize("name", ["examples/.tflite-gate.yaml", "action.yml", "src/tflite_gate/ci/github-gate.yml"])
def test_real_files_give_the_same_nodes(name):
    content = (REPOSITORY / name).read_bytes()
    assert outline(compose(content, name)) == outline(yaml.compose(content))


@settings(derandomize=True, max_examples=500, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_the_same_nodes_or_is_refused_alike(text):
    try:
        expected = outline(yaml.compose(text))
    except (yaml.YAMLError, ValueError):
        with pytest.raises(GateError, match=r"^c:\d+: not valid YAML"):
            compose(text.encode(), "c")
    else:
        assert outline(compose(text.encode(), "c")) == expected


@pytest.mark.parametrize(
    "content", ["a: 1\nb: 模型".encode("gbk"), "a\nb".encode("utf-16-le")[2:], b'a: 1\nb: "\\U00110000"']
)
def test_what_is_no_text_is_refused(content):
    with pytest.raises(GateError, match=r"^c:2: "):
        compose(content, "c")
