"""`score`, and the minimum in `run`, with no device."""

import json
from pathlib import Path

import pytest

from support.builder import dense
from support.outcomes import error_of
from tflite_gate.fallback import choose_model, read_score

NO_SPEED = {"accuracy": 1, "speed": 0, "robustness": 1}
ROBUSTNESS = {"accuracy": 0, "speed": 0, "robustness": 1}

pytestmark = pytest.mark.usefixtures("classifier")


def parts(outcome):
    return {part["name"]: part["value"] for part in outcome.model["score"]["parts"]}


def test_shows_what_was_not_measured(cli, set_up):
    set_up(dataset="test.npz")
    outcome = cli("score")
    words = " ".join(outcome.out.split())
    assert outcome.code == 0
    assert "health score: at least 30.0 of 100 accuracy 75.0 x 40% top-1 75.00% at 20 dB; 20 samples" in words
    assert "speed not measured" in words
    assert "robustness not measured" in words


def test_louder_noise_lowers_the_accuracy(gate, set_up):
    set_up(dataset="test.npz", snr=[-20], metrics={"top-1": {"min": 0.7}})
    outcome = gate("score")
    assert parts(outcome)["accuracy"] < 50
    assert outcome.code == 0  # the metric's own limit is for `simulate`


def test_measuring_nothing_is_no_pass(gate):
    before = Path("m.tflite").read_bytes()
    outcome = gate("score", "m.tflite", "--embed")
    assert (outcome.code, outcome.rules(), outcome.model["score"]["value"]) == (1, {"score-incomplete"}, None)
    assert Path("m.tflite").read_bytes() == before


def test_a_minimum_is_not_passed_with_a_part_unmeasured(gate, set_up, chamber):
    set_up(score={"weights": {"accuracy": 0, "speed": 1, "robustness": 99}, "chamber": chamber()})
    outcome = gate("score")
    assert (outcome.model["score"]["value"], outcome.rules()) == (99, {"score-incomplete"})


def test_ignoring_the_gap_does_not_switch_the_minimum_off(gate, set_up):
    set_up(score=True, rules={"score-incomplete": "ignore"})
    assert gate("score").rules() == {"score-low"}


@pytest.mark.parametrize(
    ("good", "flags", "rules"),
    [
        (850, [], set()),
        (849, [], {"score-low"}),
        (849, ["--minimum", 0], set()),
        (899, ["--minimum", 90], {"score-low"}),
    ],
)
def test_the_minimum_is_85_unless_another_is_named(gate, set_up, chamber, good, flags, rules):
    set_up(score={"weights": ROBUSTNESS})
    assert gate("score", "--chamber", chamber(good), *flags).rules() == rules


def test_run_holds_a_model_to_its_minimum_and_embedding_keeps_its_golden(gate, set_up, chamber):
    set_up(dataset="test.npz", snr=[30], score={"weights": NO_SPEED, "chamber": chamber()})
    assert gate("golden", "update").code == 0
    assert gate("score", "--embed").model["score"]["is_embedded"]

    passing = gate("run")
    assert (passing.code, passing.model["score"]["value"]) == (0, 87.5)
    chamber(900)
    assert "reaches 82.5, under the minimum of 85; accuracy costs" in gate("run").finding("score-low")["message"]


def test_the_time_of_scoring_is_in_the_report(gate, set_up):
    set_up(dataset="test.npz")
    outcome = gate("score")
    static, score = outcome.json["tiers"]
    assert (static["name"], score["name"], score["models"], score["seconds"] > 0) == ("static", "score", 1, True)
    assert outcome.model["tiers"] == ["static", "score"]


def test_shards_merge_when_only_one_has_a_model_to_score(gate, configure, chamber):
    dense().save(Path("other.tflite"))
    scored = {"path": "m.tflite", "score": {"weights": ROBUSTNESS, "chamber": chamber()}}
    configure(json.dumps({"models": [scored, "other.tflite"]}))
    assert gate("golden", "update").code == 0
    for shard in (1, 2):
        gate("simulate", "--score", f"--shard={shard}/2", f"--report=json={shard}.json")
    assert gate("report", "merge", "1.json", "2.json").code == 0


def test_a_model_that_fails_a_tier_gets_no_score(gate, set_up):
    Path("m.tflite").write_bytes(b"not a model")
    outcome = gate("score", "m.tflite")
    assert (outcome.code, outcome.model["score"]) == (1, None)


def test_a_low_score_is_embedded_so_that_the_app_falls_back(gate, set_up, chamber):
    set_up(score={"weights": ROBUSTNESS, "chamber": chamber(600)})
    assert gate("score", "--embed").code == 1
    score = read_score("m.tflite")
    assert (score.value, score.runs, score.celsius, score.parts["speed"]) == (60, 1000, (-20, 60), None)
    assert choose_model("m.tflite", "safe.tflite") == "safe.tflite"
    assert choose_model("m.tflite", "safe.tflite", minimum=60) == "m.tflite"


def test_warns_of_a_score_for_other_weights(gate, set_up, chamber):
    set_up(score={"weights": ROBUSTNESS, "chamber": chamber()})
    model = dense()
    path = model.save(Path("m.tflite"))
    gate("score", "--embed")
    weights = model.raw.buffers[1].data.tobytes()
    path.write_bytes(path.read_bytes().replace(weights, weights[4:] + weights[:4]))

    assert "stale" in gate("score").finding("score-stale")["message"]
    assert not gate("score", "--embed").findings("score-stale")
    assert read_score(path).value == 100


def test_a_c_array_is_scored_but_not_written_to(gate, chamber):
    elements = ", ".join(map(hex, dense().build()))
    Path("array.cc").write_text(f"alignas(16) const unsigned char array[] = {{{elements}}};\n")
    command = ("score", "array.cc", "--chamber", chamber(900))
    assert parts(gate(*command))["robustness"] == 90
    assert "a C array cannot take a score" in error_of(gate(*command, "--embed"))


def test_one_chamber_file_does_not_vouch_for_several_models(cli, chamber):
    dense().save(Path("other.tflite"))
    outcome = cli("score", "m.tflite", "other.tflite", "--chamber", chamber())
    assert (outcome.code, "--chamber is for one model" in outcome.err) == (2, True)


@pytest.mark.parametrize(("text", "minimum"), [("", 85), ("true", 85), ("false", None), ("90", 90), ("92.5%", 92.5)])
def test_short_forms_of_the_key(gate, configure, chamber, text, minimum):
    configure(f"defaults:\n  score: {text}\n")
    assert gate("score", "m.tflite", "--chamber", chamber()).model["score"]["minimum"] == minimum


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.85", "so write 85"),
        ("{minimum: 101}", "which is 0 to 100"),
        ("{weights: {speed: 0.5}}", "'accuracy' has no weight"),
        ("{weights: {accuracy: 0, speed: 0, robustness: 0}}", "every weight is 0"),
        ("{runs: 10}", "the least is 100"),
        ("{minimun: 80}", "did you mean 'minimum'"),
    ],
)
def test_refuses_a_bad_key(cli, configure, text, message):
    configure(f"defaults:\n  score: {text}\n")
    outcome = cli("score", "m.tflite")
    assert outcome.code == 2
    assert ".tflite-gate.yaml:2" in outcome.err
    assert message in outcome.err
