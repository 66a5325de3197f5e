import shutil
from pathlib import Path

import pytest

from support.builder import dense
from support.needs import need_tool
from support.repository import commit_all, git

A, B = Path("models/a.tflite"), Path("models/b.tflite")

pytestmark = pytest.mark.usefixtures("repository")


@pytest.fixture
def relaxations(gate):
    def relaxations(*arguments):
        outcome = gate("check", "--base", "main", *arguments)
        assert outcome.json["base"] == "main"
        return [(it["model"] and Path(it["model"]).stem, it["message"]) for it in outcome.json["relaxations"]]

    return relaxations


@pytest.mark.parametrize("command", ["check", "simulate", "run"])
def test_each_model_is_set_beside_its_old_version(gate, configure, command):
    configure("")
    dense(outputs=8).save(A)
    dense(inputs=99).save(Path("models/c.tflite"))
    changes = [model["change"] for model in gate(command, "--base", "main").json["models"]]
    assert [change["state"] for change in changes] == ["changed", "unchanged", "added"]
    assert (changes[0]["old"]["macs"], changes[0]["new"]["macs"]) == (32, 64)


def test_a_budget_stops_a_model_at_the_static_tier_even_if_renamed(gate, configure, settle):
    configure("defaults: {growth: {flash: 0}}")
    dense(inputs=200).save(A)
    settle()
    git("mv", A, "models/c.tflite")
    Path("models/c.tflite").write_bytes(dense(inputs=200).build() + bytes(16))
    model = gate("run", "models/c.tflite", "--base", "main").model
    assert ([it["rule"] for it in model["findings"] if it["severity"] == "error"], model["tiers"]) == (
        ["growth-budget"],
        ["static"],
    )
    assert "growth-budget" in [it["check"] for it in gate("check", B).model["skipped"]]


def test_the_base_is_where_the_branch_began(gate):
    git("checkout", "main")
    dense(seed=5).save(A)
    commit_all()
    git("checkout", "work")
    assert gate("check", A, "--base", "main").model["change"]["state"] == "unchanged"


def test_a_change_that_mends_a_broken_model_passes(gate, configure, settle):
    configure("defaults: {growth: {flash: 0}}")
    A.write_text("broken")
    settle()
    dense().save(A)
    outcome = gate("check", A, "--base", "main")
    assert (outcome.code, outcome.model["change"]["old"]) == (0, None)


def test_the_old_model_is_fetched_from_lfs_and_a_budget_needs_it(gate, configure, settle, clone, project):
    need_tool("git-lfs")
    git("lfs", "install", "--local")
    git("lfs", "track", "*.tflite")
    git("add", "--renormalize", ".")
    configure("defaults: {growth: {macs: 0}}")
    settle()
    dense(outputs=8).save(A)
    commit_all()
    clone("--depth=1")
    dense(outputs=8).save(A)
    assert gate("check", A, "--base", "main").rules() == {"growth-budget"}
    for folder in (project, Path()):
        shutil.rmtree(folder / ".git/lfs/objects")
    outcome = gate("check", A, "--base", "main")
    assert (outcome.code, "is in Git LFS" in outcome.model["error"]) == (2, True)


@pytest.mark.parametrize(
    ("strict", "loose", "message"),
    [
        ("", "tolerance: {atol: 0.5}", "tolerance.atol rises from the default to 0.5"),
        ("tolerance: {rtol: 0}", "", "tolerance.rtol rises from 0 to the default"),
        (
            "tolerance: {atol: 1}",
            "tolerance: {atol: 1}, outputs: {y: {tolerance: {atol: 2}}}",
            "outputs.y.tolerance.atol rises from 1 to 2",
        ),
        ("arena: 80KiB", "arena: 90KiB", "arena rises from 81,920 to 92,160"),
        ("arena: 80KiB", "", "arena is removed; it was 81,920"),
        ("growth: {flash: 5%}", "growth: {flash: 9%}", "growth.flash rises from 5% to 9%"),
        ("growth: {runtime: no}", "", "growth.runtime now lets the minimum runtime rise"),
        ("metrics: {top-1: {min: 0.9}}", "metrics: {top-1: {min: 0.8}}", "metrics.top-1.min falls from 0.9 to 0.8"),
        ("metrics: top-1", "metrics: {top-1: {max_drop: 5%}}", "metrics.top-1.max_drop rises from 0.02 to 0.05"),
        ("", "rules: {io-contract: ignore}", "rule io-contract is now ignored"),
        ("rules: {io-requantized: error}", "", "rule io-requantized is now at most a warning"),
        ("targets: [litert, tflm]", "", "targets no longer has tflm"),
        ("dataset: data", "", "dataset no longer has data"),
        ("device: {}", "", "device is removed, so `run` no longer takes it to one"),
        ("device: {}", "device: {latency_rise: 50%}", "device.latency_rise rises from 0.15 to 0.5"),
        ("score: {}", "score: {minimum: 60}", "score.minimum falls from 85 to 60"),
        ("metrics: {mse: {max_drop: 5}}", "metrics: mse", "metrics.mse.max_drop is removed; it was 5"),
        (
            "metrics: {top-1: {min: 0.9, at_snr: {10: {}}}}",
            "metrics: {top-1: {min: 0.9, at_snr: {10: {min: 0.5}}}}",
            "metrics.top-1.at_snr.10.min falls from 0.9 to 0.5",
        ),
        ("targets: [litert, tflm]", "targets: [litert, tflm], runtime: litert", "runtime no longer has tflm"),
        ("score: 90", "score: false", "score is removed"),
        ("", "golden_sample: 10", "golden_sample is set to 10"),
    ],
)
def test_a_looser_setting_is_listed_and_a_stricter_one_is_not(relaxations, configure, settle, strict, loose, message):
    for before, after, expected in ((strict, loose, [("a", message)]), (loose, strict, [])):
        configure(f"models: [{{path: {A}, {before}}}, {B}] # {len(expected)}")
        settle()
        configure(f"models: [{{path: {A}, {after}}}, {B}]")
        assert relaxations() == expected


def test_the_default_tolerance_of_a_quantized_output_is_its_step(relaxations, configure, settle):
    dense("int8").save(A)
    settle()
    configure(f"defaults: {{tolerance: {{atol: 0.01}}}}\nmodels: [{A}, {B}]")
    assert [model for model, _ in relaxations()] == ["b"]


def test_what_holds_for_all_is_said_once_by_the_first_shard(relaxations, configure, settle):
    board = "targets: {{board: {{extends: tflm, ram: {}}}}}\ndefaults: {{targets: board}}"
    configure(board.format(50_000))
    settle()
    configure(board.format(60_000))
    assert relaxations("--shard", "1/2") == [(None, "targets.board.ram rises from 50,000 to 60,000")]
    assert relaxations("--shard", "2/2") == []


def test_a_dropped_model_is_listed_though_nothing_runs(relaxations, configure):
    configure(f"models: [{A}]")
    assert relaxations("--changed-since", "main") == [("b", "the config no longer lists the model")]
    B.unlink()
    assert relaxations("--changed-since", "main") == [("b", "the model is removed")]


def test_a_model_that_leaves_its_glob_is_listed(relaxations, configure, settle):
    configure("models: [models/*.tflite]")
    settle()
    git("mv", B, "b.tflite")
    assert relaxations() == [("b", "the model moved to b.tflite, where the config does not list it")]


@pytest.mark.parametrize(
    ("before", "after", "messages"),
    [
        ("", "dataset: d, image: {resize: crop}, labels: folders, metrics: {top-1: {min: 9%, threshold: 1}}", []),
        ("", "device: {delegates: gpu, threads: 2, latency_budget: 5ms}, score: {minimum: 60, runs: 100}", []),
        ("", "contract: {inputs: {type: int8, shape: [1]}, outputs: {type: int8, shape: [1]}}", []),
        ("", "device: {latency_rise: 1}", ["device.latency_rise rises from 0.15 to 1"]),
        (
            "",
            "contract: {}",
            ["contract now stands in for the golden's inputs and outputs, and leaves some of them open"],
        ),
        (
            "dataset: d, reference: r",
            "dataset: d, reference: r, metrics: top-5",
            ["metrics now has top-5 in place of the model's default metric"],
        ),
    ],
)
def test_a_new_check_is_listed_only_if_it_is_looser_than_the_usual(
    relaxations, configure, settle, before, after, messages
):
    configure(f"defaults: {{{before}}}")
    settle()
    configure(f"defaults: {{{after}}}")
    assert relaxations() == [(None, message) for message in messages]


def test_how_samples_are_read_matters_for_those_of_the_command_line(gate, configure, settle):
    configure("")
    settle()
    configure("defaults: {raw_type: float32}")
    Path("sample.bin").write_bytes(bytes(32))
    report = gate("simulate", A, "--base", "main", "--inputs", "sample.bin").json
    assert [it["message"] for it in report["relaxations"]] == ["raw_type is set to float32"]


def test_unsetting_an_inherited_limit_is_listed_and_moving_one_is_not(relaxations, configure, settle):
    configure(f"defaults: {{arena: 1K}}\nmodels: [{A}, {B}]")
    settle()
    configure(f"defaults: {{arena: 1K}}\nmodels: [{{path: {A}, arena: unset}}, {B}]")
    assert relaxations() == [("a", "arena is removed; it was 1,024")]
    configure("models: [{path: models/*.tflite, arena: 1K}]")
    assert relaxations() == []


def test_a_link_whose_model_changed_is_not_taken_for_unchanged(gate, configure, settle):
    configure("")
    Path("models/link.tflite").symlink_to(A.name)
    settle()
    dense(seed=5).save(A)
    states = [model["change"]["state"] for model in gate("check", "--base", "main").json["models"]]
    assert states == ["changed", "unchanged", "changed"]


def test_a_new_signature_changes_no_case_of_a_golden(relaxations, gate, configure, settle):
    configure("")
    model = dense()
    model.save(A)
    assert gate("golden", "update").code == 0
    settle()
    model.signature("serving_default", model.main, {"x": 0}, {"y": 3})
    model.save(A)
    assert gate("golden", "update").code == 0
    assert relaxations() == [
        ("a", "the golden for litert-xnnpack is rewritten: of its 31 cases, 0 changed or were removed (0 real)")
    ]


def test_a_rewritten_golden_is_listed_and_a_moved_one_is_not(relaxations, gate, configure, settle):
    configure("")
    assert gate("golden", "update").code == 0
    settle()
    git("mv", B, "models/c.tflite")
    git("mv", f"tflite-goldens/{B}", "tflite-goldens/models/c.tflite")
    dense(seed=5).save(A)
    assert gate("golden", "update", "--changed-since", "main").code == 0
    assert relaxations() == [
        ("a", "the golden for litert-xnnpack is rewritten: of its 31 cases, 30 changed or were removed (0 real)")
    ]
    shutil.rmtree(f"tflite-goldens/{A}")
    assert relaxations() == [("a", "the golden for litert-xnnpack is removed")]


@pytest.mark.parametrize("command", [["check", "--staged"], ["simulate", "--revision", "HEAD"]])
def test_a_snapshot_cannot_be_compared(cli, command):
    outcome = cli(*command, "--base", "main")
    assert (outcome.code, "compare the work tree" in outcome.err) == (2, True)
