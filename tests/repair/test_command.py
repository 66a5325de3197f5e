"""`fix` as a user runs it: what it writes, what it refuses to write, and the marks in `check`."""

import io
import json
import subprocess
import sys
import zipfile

import pytest

from support.builder import ModelBuilder, bundle, dense, options, schema
from support.needs import need_tool
from tflite_gate.checks import all_rules
from tflite_gate.model.files import stored_models
from tflite_gate.model.metadata import attachments
from tflite_gate.rewrite.passes import all_passes, passes_for


def with_select(last=None):
    model = ModelBuilder()
    graph = model.main
    x, y, is_less = graph.input([2, 3], name="x"), graph.input([2, 3], name="y"), graph.tensor([2, 3], "bool")
    graph.operator("LESS", [x, y], [is_less])
    graph.operator("SELECT", [is_less, x, y], [least := graph.output([2, 3], name="least")])
    if last:
        graph.operator(last, [least], [graph.output([2, 3])])
    model.signature("serve", graph, {"a": x, "b": y}, {"least": least})
    model.metadata("owner", b"team")
    return model.build()


def operators(path):
    return [[operator.name for _, operator in it.parse().operators()] for it in stored_models(str(path))]


def elements(data, spell="0x{:02x}".format):
    return ",\n    ".join(", ".join(map(spell, data[n : n + 10])) for n in range(0, len(data), 10))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.tflite").write_bytes(with_select())
    return tmp_path


def test_the_repaired_model_keeps_its_signature_metadata_and_files(cli, folder):
    with zipfile.ZipFile("old.tflite", "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    before = (folder / "old.tflite").read_bytes()

    outcome = cli("fix", "old.tflite", "--target", "tflm", "-o", "new.tflite")

    model = stored_models("new.tflite")[0].parse()
    assert (outcome.code, operators("new.tflite")) == (0, [["LESS", "SELECT_V2"]])
    assert (model.signatures[0].key, [*model.signatures[0].inputs]) == ("serve", ["a", "b"])
    assert (bytes(model.metadata["owner"]), attachments(model).read("labels.txt")) == (b"team", b"cat\ndog\n")
    assert (folder / "old.tflite").read_bytes() == before
    for words in ("at operator 1 (SELECT)", "flash  ", "arena  ", "MACs  ", "wrote new.tflite"):
        assert words in outcome.out


def test_a_sound_model_comes_back_unchanged(cli, folder):
    path = dense().save(folder / "sound.tflite")

    assert cli("fix", "sound.tflite", "--target", "tflm", "--unsafe", "-o", "new.tflite").code == 0
    assert (folder / "new.tflite").read_bytes() == path.read_bytes()


def test_nothing_is_written_while_an_error_is_left(cli, folder):
    (folder / "old.tflite").write_bytes(with_select("MyOperator"))

    outcome = cli("fix", "old.tflite", "--target", "tflm", "-o", "new.tflite")

    assert (outcome.code, (folder / "new.tflite").exists()) == (1, False)
    assert "error op-custom" in outcome.out
    assert "nothing was written" in outcome.out


def test_the_input_is_replaced_only_with_in_place(cli, folder):
    outcome = cli("fix", "old.tflite", "--target", "tflm", "-o", "./old.tflite")
    assert (outcome.code, operators("old.tflite")) == (2, [["LESS", "SELECT"]])
    assert "--in-place" in outcome.err

    assert cli("fix", "old.tflite", "--target", "tflm", "--in-place").code == 0
    assert operators("old.tflite") == [["LESS", "SELECT_V2"]]


@pytest.mark.parametrize(
    "text", ["int main() {}", f"const char other[] = {{{elements(with_select())}}};"], ids=["code", "array"]
)
def test_a_source_with_other_content_is_not_overwritten(cli, folder, text):
    (folder / "main.cc").write_text(text)

    outcome = cli("fix", "old.tflite", "--target", "tflm", "-o", "main.cc")

    assert (outcome.code, (folder / "main.cc").read_text()) == (2, text)
    assert "would be lost" in outcome.err


DATA = with_select()
WORDS = [int.from_bytes(DATA[n : n + 4], "little") for n in range(0, len(DATA), 4)]
ESCAPED = "".join(f"\\{byte:03o}" for byte in DATA)
BYTES = "alignas(8) const unsigned char"
SOURCES = {
    "xxd": f"{BYTES} g_net[] = {{\n    {elements(DATA)}\n}};\nconst int g_net_len = {len(DATA)};",
    "sized": f"#define NET_SIZE {len(DATA):#x}u\n{BYTES} net[{len(DATA)}] = {{{elements(DATA, str)},}};",
    "macro": f"#define MODEL_BYTES {len(DATA)}\n{BYTES} net[MODEL_BYTES] = {{{elements(DATA)}}};",
    "words": f"const unsigned int net[] = {{ /* 1, 2 */ {elements(WORDS, hex)} }};\nconst int net_len = {len(DATA)};",
    "string": f'alignas(8) const char net[] = "{ESCAPED}";\nconst int net_len = {len(DATA)};',
}


@pytest.mark.parametrize(("style", "line_end"), [*((it, "\n") for it in SOURCES), ("xxd", "\r\n")])
def test_a_c_array_keeps_the_source_around_it(cli, folder, style, line_end):
    head, tail = "// Caf\xe9, 2024\n", f"\nconst int kArenaBytes = {len(DATA)};\n"
    (folder / "net.cc").write_text(head + SOURCES[style] + tail, "cp1252", newline=line_end)

    assert cli("fix", "net.cc", "--target", "tflm", "-o", "new.cc").code == 0

    content = (folder / "new.cc").read_bytes()
    assert (operators("new.cc"), stored_models("new.cc")[0].findings) == ([["LESS", "SELECT_V2"]], [])
    assert content.startswith(head.replace("\n", line_end).encode("cp1252"))
    assert content.endswith(tail.replace("\n", line_end).encode())
    subprocess.run([need_tool("g++"), "-fsyntax-only", "-Werror", "new.cc"], check=True)


def test_a_size_in_the_header_is_corrected_in_place_and_otherwise_named(cli, folder):
    header = "extern const unsigned char net[{0}];\nconstexpr int kModelSize = {0};\n".format
    (folder / "net.h").write_text(header(len(DATA)))
    (folder / "net.cc").write_text(f'#include "net.h"\n{BYTES} net[{len(DATA)}] = {{{elements(DATA)}}};\n')

    assert "net.h still states the old size" in cli("fix", "net.cc", "--target", "tflm", "-o", "new.cc").out
    assert (folder / "net.h").read_text() == header(len(DATA))

    outcome = cli("fix", "net.cc", "--target", "tflm", "--in-place")

    assert ("warning" in outcome.out, "wrote net.h" in outcome.out) == (False, True)
    assert (folder / "net.h").read_text() == header(len(stored_models("net.cc")[0].data)) != header(len(DATA))
    subprocess.run([need_tool("g++"), "-fsyntax-only", "net.cc"], check=True)


def test_each_array_of_a_source_is_repaired_or_left_alone(cli, folder):
    sound = dense().build()
    arrays = {"first": DATA, "second": sound, "third": DATA}
    text = (
        f"alignas(8) const char {name}[] = {{{elements(data)}}};\nint {name}_len = {len(data)};\n"
        for name, data in arrays.items()
    )
    (folder / "nets.h").write_text("".join(text))

    assert cli("fix", "nets.h", "--target", "tflm", "--in-place").code == 0
    assert operators("nets.h") == [["LESS", "SELECT_V2"], ["FULLY_CONNECTED"], ["LESS", "SELECT_V2"]]


def test_the_name_of_the_output_chooses_between_a_file_and_an_array(cli, folder):
    assert cli("fix", "old.tflite", "--target", "tflm", "-o", "made/array.cc").code == 0
    assert cli("fix", "made/array.cc", "--target", "tflm", "-o", "new.tflite").code == 0

    assert (folder / "new.tflite").read_bytes() == bytes(stored_models("made/array.cc")[0].data) != DATA


def test_a_bundle_keeps_its_other_members(cli, folder):
    (folder / "old.task").write_bytes(bundle({"notes.txt": b"hello", "inner.task": bundle({"net.tflite": DATA})}))

    assert cli("fix", "old.task", "--target", "tflm", "-o", "new.task").code == 0

    content, (stored,) = (folder / "new.task").read_bytes(), stored_models("new.task")
    assert (stored.member, operators("new.task")) == ("inner.task/net.tflite", [["LESS", "SELECT_V2"]])
    assert zipfile.ZipFile(io.BytesIO(content)).read("notes.txt") == b"hello"
    assert content.index(stored.data) % 16 == 0


def test_check_marks_only_what_fix_can_repair(cli, folder):
    (folder / "old.tflite").write_bytes(with_select("MyOperator"))

    findings = json.loads(cli("check", "old.tflite", "--target", "tflm", "--format", "json").out)["models"][0][
        "findings"
    ]
    text = cli("check", "old.tflite", "--target", "tflm").out

    assert {it["rule"]: it["repair"] for it in findings} == {"op-unsupported": "safe", "op-custom": None}
    assert text.count("`tflite-gate fix` can repair this") == 1


def test_passes_have_names_of_their_own_and_answer_rules_that_exist():
    passes = list(all_passes())

    assert len({it.name for it in passes}) == len(passes)
    assert {rule for it in passes for rule in it.answers} <= {rule.id for rule in all_rules()}


def test_each_module_of_passes_is_listed_with_the_rules_that_it_answers():
    for rule in all_rules():
        assert list(passes_for(rule.id)) == [it for it in all_passes() if rule.id in it.answers], rule.id


def test_a_warning_that_no_pass_answers_imports_none():
    script = (
        "import sys; from tflite_gate.rewrite.passes import passes_for;"
        " assert not any(passes_for('runtime-unknown')); print(*sys.modules)"
    )
    assert "tflite_gate.rewrite.passes." not in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize(("recorded", "code"), [("int64", 0), ("float32", 1)])
def test_a_golden_blocks_only_ports_that_differed_from_it_before_the_repair(cli, folder, recorded, code):
    def save(type):
        model = ModelBuilder()
        graph = model.main
        operands = [graph.input([1, 4]), graph.tensor([], "int32", data=1)]
        result = graph.output([1], type, name="best")
        if type == "int64":
            graph.operator("ARG_MAX", operands, [result], options("ArgMax", outputType=schema.TensorType.INT64))
        else:
            graph.operator("SUM", operands, [result], options("Reducer"))
        model.save(folder / "old.tflite")

    save(recorded)
    cli("golden", "update", "old.tflite")
    save("int64")

    outcome = cli("fix", "old.tflite", "--target", "tflm", "--unsafe", "-o", "new.tflite")

    assert (outcome.code, "io-contract [tflm]: output 'best' has type int32" in outcome.out) == (code, True)


def test_input_shapes_are_stored_for_a_microcontroller_without_a_word_against_them(cli, folder):
    model = ModelBuilder()
    open_image = {"shape": [1, 1, 2], "shapeSignature": [1, -1, 2]}
    model.main.operator("NEG", [model.main.input(name="x", **open_image)], [model.main.output(**open_image)])
    model.save(folder / "open.tflite")
    (folder / ".tflite-gate.yaml").write_text("models: [{path: open.tflite, input_shapes: {x: [1, 5, 2]}}]")

    checked, fixed = cli("check", "--target", "tflm"), cli("fix", "open.tflite", "--target", "tflm", "-o", "new.tflite")

    assert (fixed.code, "-> [1, 5, 2]" in fixed.out) == (0, True)
    assert "has no effect" not in checked.out + fixed.out
