from support.builder import dense
from support.needs import REPOSITORY
from tflite_gate.checks import all_rules
from tflite_gate.checks.static.quantization import QUANT_SCALE

DIGITS = REPOSITORY / "examples/models/digits_int8.tflite"


def test_shows_ports_operators_macs_and_memory(gate, cli):
    model = gate("inspect", DIGITS, "--target", "tflm").model
    convolutions = [8 * 8 * 8 * 3 * 3 * 1, 8 * 8 * 16 * 3 * 3 * 8]
    assert [it["macs"] for it in model["operators"] if it["macs"]] == [*convolutions, 4 * 4 * 16 * 10]
    assert [it["live_bytes"] for it in model["operators"][:2]] == [64 + 512, 512 + 1024]
    assert [port["name"] for port in model["entries"][0]["inputs"]] == ["image"]

    lines = cli("inspect", DIGITS, "--target", "tflm").out.splitlines()
    assert any(line.split()[:3] == ["input", "image", "int8"] for line in lines)
    assert [line.split()[:2] for line in lines if line.endswith("peak")] == [["1", "CONV_2D"]]


def test_the_macs_of_the_keyword_model_are_the_published_2_7_million(corpus, gate):
    assert round(gate("inspect", corpus / "public/tiny/kws_ref_model.tflite").model["macs"], -5) == 2_700_000


def test_inspects_the_whole_corpus(corpus, cli):
    assert cli("inspect", corpus / "public", "--target", "tflm").code == 0


def test_a_broken_file_fails_and_the_others_are_shown(project, cli):
    dense().save(project / "good.tflite")
    (project / "bad.tflite").touch()
    outcome = cli("inspect")
    assert outcome.code == 1
    assert "FULLY_CONNECTED" in outcome.out
    assert "the file is empty" in outcome.out


def test_rules_explains_one_and_suggests_the_nearest(cli):
    assert " ".join(QUANT_SCALE.explanation.split()) in " ".join(cli("rules", "quant-scale").out.split())
    assert len(cli("rules").out.splitlines()) == len(list(all_rules()))
    outcome = cli("rules", "quant-scal")
    assert (outcome.code, "did you mean 'quant-scale'" in outcome.err) == (2, True)


def test_the_rules_page_is_current(cli):
    page = (REPOSITORY / "docs/rules.md").read_text(encoding="utf-8")
    assert cli("rules", "--format", "markdown").out == page, "run `make docs`"
