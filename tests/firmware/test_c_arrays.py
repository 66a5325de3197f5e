import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.c_sources import MODEL, OTHER, SOUND, SPELLINGS, array, elements
from support.needs import need_tool
from tflite_gate.model.files import stored_models


def write(text, name="firmware.cc"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def array_findings(outcome):
    return {(it["rule"], it["severity"]) for it in outcome.model["findings"] if it["rule"].startswith("c-array")}


def skipped(outcome):
    return {it["check"] for it in outcome.model["skipped"]}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_model(gate, spelling):
    path = write(SPELLINGS[spelling])
    assert [bytes(stored.data) for stored in stored_models(path)] == [MODEL]
    outcome = gate("check", path)
    assert (outcome.code, outcome.model["member"], array_findings(outcome)) == (0, None, set())
    assert not skipped(outcome) & {"c-array-const", "c-array-alignment"}


def test_the_compiler_reads_those_spellings_alike():
    source = "#include <array>\n#include <cstddef>\n#include <cstdint>\n#include <cstdio>\n"
    source += "".join(f"namespace n{n} {{\n{text}\n}}\n" for n, text in enumerate(SPELLINGS.values()))
    names = [f"n{n}::{'a::' * (name == 'namespace')}g_model" for n, name in enumerate(SPELLINGS)]
    source += "int main() {" + "".join(f"fwrite(&{name}, 1, {len(MODEL)}, stdout);" for name in names) + "}"
    subprocess.run([need_tool("g++"), "-std=c++17", write(source), "-o", "dump"], check=True)
    assert subprocess.run(["./dump"], capture_output=True).stdout == MODEL * len(SPELLINGS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings_and_line_ends(gate, encoding):
    text = "// Modèle\n\n" + array("alignas(8) unsigned char g_model[]")
    outcome = gate("check", write(text.replace("\n", "\r\n").encode(encoding), "MODEL.H"))
    assert outcome.code == 0
    assert outcome.finding("c-array-const")["location"]["line"] == 3


@pytest.mark.parametrize(
    ("comment", "encoding"), [("性能", "shift_jis"), ("成功", "big5"), ("模型", "gbk"), ("Größe…", "cp1252")]
)
def test_a_comment_in_any_encoding_leaves_the_model_as_it_is(comment, encoding):
    """The first two end in the byte of a backslash."""
    rows = elements(end=f", // {comment}\n")
    text = f"/* {comment} */ // {comment}\n{SOUND} = {{ // {comment}\n{rows}\n}};"
    assert [bytes(stored.data) for stored in stored_models(write(text.encode(encoding)))] == [MODEL]


def test_a_string_literal_holds_the_bytes_of_the_file():
    literal = "".join(chr(byte) if byte > 127 else f"\\{byte:03o}" for byte in MODEL)
    path = write(f'{SOUND} = "{literal}";'.encode("latin-1"))
    assert [bytes(stored.data) for stored in stored_models(path)] == [MODEL]


def test_xxd_output_lacks_const_and_alignment(gate):
    write(MODEL, "kws.tflite")
    subprocess.run([need_tool("xxd"), "-i", "kws.tflite", "data.ino"], check=True)
    outcome = gate("check", "data.ino")
    assert array_findings(outcome) == {("c-array-const", "warning"), ("c-array-alignment", "warning")}
    assert outcome.code == 0
    assert "c-array-stale" not in skipped(outcome)


def test_an_included_list_is_read_alone_and_through_its_declaration(gate):
    write(elements() + "\n", "bytes.inc")
    assert bytes(stored_models("bytes.inc")[0].data) == MODEL
    assert skipped(gate("check", "bytes.inc")) >= {"c-array-const", "c-array-alignment"}
    outcome = gate("check", write('const unsigned char m[] = {\n#include "bytes.inc"\n};'))
    assert (outcome.code, array_findings(outcome)) == (0, {("c-array-alignment", "warning")})


def test_a_model_in_a_macro():
    path = write("#define MODEL { \\\n" + elements(end=", \\\n") + " \\\n}\n")
    assert [bytes(stored.data) for stored in stored_models(path)] == [MODEL]


NO_MODELS = [
    "",
    "int main() { return 0; }",
    'const char kMagic[] = "TFL3"; const char* message = "Not TFL3\\0";',
    "const uint8_t magic[] = {0x54, 0x46, 0x4c, 0x33}; uint8_t tflite_arena[1024] = {0};",
    "extern const unsigned char model_tflite[];\nnamespace a { enum E { A = 1 }; }",
    array("const uint8_t image[]", bytes(range(200))),
]


@pytest.mark.parametrize(
    "text",
    [
        *NO_MODELS,
        f"/*\n{array()}*/",
        f"#if 0\n{array()}#endif\n",
        "const uint8_t kHeader[] = {0x1c, 0, 0, 0, 0x54, 0x46, 0x4c, 0x33};",
        'const char* name_tflite[] = {"a", "b"};',
    ],
    ids=lambda text: text[:20],
)
def test_a_source_without_a_model_passes_silently(cli, text):
    outcome = cli("check", write(text))
    assert (outcome.code, outcome.out, outcome.err) == (0, "", "")


def test_the_hook_passes_over_such_sources_without_parsing_them():
    paths = [write(text, f"{n}.c") for n, text in enumerate(NO_MODELS)]
    source = str(Path(sys.modules["tflite_gate"].__file__).parents[1])
    script = (
        f"import sys; sys.path.insert(0, {source!r}); from tflite_gate.cli import main;"
        f" sys.exit(main(['check', *{paths}]) or 'tflite_gate.model.c.arrays' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-S", "-c", script]).returncode == 0


def test_several_arrays_are_members(gate):
    text = array("alignas(8) const uint8_t a[]") + "int table[] = {1, 2};" + array("uint8_t b[]", OTHER)
    models = gate("check", write(text)).json["models"]
    assert [(it["member"], it["memory"]["flash_bytes"]) for it in models] == [("a", len(MODEL)), ("b", len(OTHER))]
    assert [len([it for it in model["findings"] if "c-array" in it["rule"]]) for model in models] == [0, 2]


def test_one_name_in_two_branches(gate):
    first, second = (array(data=data) + f"const int g_model_len = {len(data)};\n" for data in (MODEL, OTHER))
    outcome = gate("check", write(f"#ifdef BIG\n{first}#else\n{second}#endif\n"))
    assert outcome.code == 0
    assert [model["member"] for model in outcome.json["models"]] == ["g_model", "g_model@2"]


DAMAGED = {
    "cut in the file": array()[:2000],
    "cut in a string": SPELLINGS["escaped string"][:700],
    "cut in the first string": 'const char m[] = "\\x1c\\0\\0\\0TFL3\\0\\0',
    "no brace": array().replace("};", ""),
    "half the bytes": array(data=MODEL[: len(MODEL) // 2]),
    "eight bytes": array(data=MODEL[:8]),
    "first byte lost": array(data=MODEL[1:]),
    "identifier changed": array(data=MODEL.replace(b"TFL3", b"TFL4")),
    "ellipsis": array().replace("0xfe,", "...,"),
    "too large": array().replace("0xfe,", "0x1fe,"),
    "comma lost": array().replace("0xfe,", "0xfe"),
    "merge conflict": array().replace("0xfe,", "\n<<<<<<< HEAD\n0xfe,"),
    "conflict at the start": array().replace("{", "{\n<<<<<<< HEAD"),
    "greedy escape": SPELLINGS["hex string"].replace("\\xfe", "\\xfe0"),
    "xxd of nothing": "unsigned char kws_tflite[] = {\n};",
    "xxd of a page": array("unsigned char kws_tflite[]", b"<html>404</html>"),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damage_is_a_finding_with_a_line(gate, damage):
    outcome = gate("check", write(DAMAGED[damage]))
    assert outcome.code == 1
    assert outcome.finding("not-a-model")["location"]["line"] >= 1


def test_a_bad_element_is_placed_on_its_line(gate):
    finding = gate("check", write(DAMAGED["too large"])).finding("not-a-model")
    assert "0x1fe" in DAMAGED["too large"].splitlines()[finding["location"]["line"] - 1]


def test_a_source_that_is_an_lfs_pointer(gate):
    outcome = gate("check", write("version https://git-lfs.github.com/spec/v1\n"))
    assert "git lfs pull" in outcome.finding("not-a-model")["fix"]


GUARDED = "#if HAVE(aligned)\n#define ATTR __attribute__((aligned(4)))\n#else\n#define ATTR\n#endif\n"


@pytest.mark.parametrize(
    ("declaration", "warnings", "skips"),
    [
        ("static const uint8_t m[] __attribute__((used, aligned (16)))", "", ""),
        ("__declspec(align(16)) unsigned char const m[]", "", ""),
        ("[[gnu::aligned(8)]] constexpr u8 m[]", "", ""),
        ("_Alignas(max_align_t) const uint8_t m[]", "", ""),
        (GUARDED + "const uint8_t m[] ATTR", "", ""),
        ("#define A(n) alignas(n)\n#define ROM const\nA(16) ROM uint8_t m[]", "", ""),
        ("const uint8_t m[] DATA_ALIGN_ATTRIBUTE", "", ""),
        ("#pragma data_alignment=16\nconst uint8_t m[]", "", ""),
        ("alignas(16) extern const uint8_t m[];\nconst uint8_t m[]", "", ""),
        ("const uint8_t m[] MODEL_ATTRIBUTE", "", "alignment"),
        ("STORAGE uint8_t m[]", "", "alignment const"),
        ("__ALIGNED(16) uint8_t m[]", "const", ""),
        ("const uint8_t m[] PROGMEM", "alignment", ""),
        ("alignas(2) const uint8_t m[]", "alignment", ""),
        ("#define ALIGNED\nALIGNED const uint8_t m[]", "alignment", ""),
        ("/* alignas(16) const */ uint8_t aligned_const[]", "alignment const", ""),
        ("alignas(16) const int other = 1; uint8_t m[]", "alignment const", ""),
    ],
)
def test_declarations(gate, declaration, warnings, skips):
    outcome = gate("check", write(array(declaration)))
    assert array_findings(outcome) == {(f"c-array-{name}", "warning") for name in warnings.split()}
    assert {it for it in skipped(outcome) if "c-array" in it} == {f"c-array-{it}" for it in ["stale", *skips.split()]}


def test_a_copy_that_ram_cannot_hold_is_an_error(gate, configure):
    configure("targets: {tiny: {extends: tflm, ram: 512}}")
    assert "c-array-const" in gate("check", write(array("uint8_t m[]")), "--target", "tiny").rules()
    assert "c-array-const" not in gate("check", write(array()), "--target", "tiny").rules()


@pytest.mark.parametrize(
    ("line", "severity"),
    [
        (f"const int g_model_len = {len(MODEL)};", None),
        ("const int g_model_len = sizeof(g_model);", None),
        ("const int g_arena_size = 5; const int kModelDataSize = 96;", None),
        (f"const int g_model_len = {len(MODEL) + 1};", "error"),
        ("#define G_MODEL_SIZE (2 * 0x10u)", "error"),
        ("constexpr size_t kModelLength{12};", "error"),
        ("const int model_data_len = 12;", "warning"),
    ],
)
def test_length_constants(gate, line, severity):
    outcome = gate("check", write(f"\n{line}\n{array()}"))
    found = [(it["severity"], it["location"]["line"]) for it in outcome.findings("c-array-length")]
    assert found == ([(severity, 2)] if severity else [])


def test_a_length_in_the_header_or_in_the_brackets(gate):
    write("constexpr unsigned g_model_size = 100;", "firmware.h")
    assert gate("check", write('#include "firmware.h"\n' + array())).rules() == {"c-array-length"}
    assert gate("check", write(array(SOUND.replace("[]", "[100]")))).rules() == {"c-array-length"}


@pytest.mark.parametrize(
    ("file", "name"), [("kws.cc", "m"), ("kws_model_data.cc", "m"), ("a.h", "g_kws_data"), ("a.h", "out_kws_tflite")]
)
def test_stale_against_the_file_beside_it(gate, file, name):
    write(array(SOUND.replace("g_model", name)), file)
    write(MODEL, "kws.tflite")
    assert gate("check", file).code == 0
    write(OTHER, "kws.tflite")
    outcome = gate("check", file)
    assert (outcome.code, outcome.finding("c-array-stale")["location"]["line"]) == (1, 1)


@pytest.mark.parametrize(("file", "neighbour"), [("firmware.cc", "kws.tflite"), ("模型.cc", "语音.tflite")])
def test_an_unrelated_neighbour_is_not_the_source(gate, file, neighbour):
    write(OTHER, neighbour)
    outcome = gate("check", write(array(), file))
    assert outcome.code == 0
    assert "c-array-stale" in skipped(outcome)


def test_a_match_with_another_file_is_less_certain(gate):
    write(OTHER, "kws.tflite")
    write(MODEL, "kws_int8.tflite")
    assert array_findings(gate("check", write(array(), "kws.cc"))) == {("c-array-stale", "warning")}


def test_the_configured_source(gate, configure):
    configure("models: [{path: firmware.cc, source: net.tflite, targets: [litert, tflm]}]")
    write(array())
    assert gate("check").code == 2
    write(OTHER, "net.tflite")
    assert gate("check", "net.tflite").finding("c-array-stale")["target"] is None
    write(array() + array(SOUND.replace("g_model", "second"), OTHER))
    assert gate("check").code == 0


FRAGMENTS = [*"{}[]();,=\"'\\\n#<>*", "/*", "*/", "//", "\n#if A\n", "\n#else\n", "\n#define A A(", "\\x", "\\U", "é"]


@settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["hex", "escaped string", "std::array", "characters"]),
    st.lists(st.tuples(st.integers(0, 200), st.sampled_from(FRAGMENTS)), max_size=4),
)
def test_any_text_gets_a_verdict(cli, spelling, insertions):
    text = SPELLINGS[spelling]
    for position, fragment in insertions:
        text = text[:position] + fragment + text[position:]
    assert cli("check", write(text)).code in (0, 1)
