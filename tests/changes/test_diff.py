import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.builder import ModelBuilder, dense, options
from support.needs import need_tool
from support.repository import commit_all, git

A, B = Path("models/a.tflite"), Path("models/b.tflite")


def chain(*layers, type="float32", activation=0):
    """FULLY_CONNECTED layers, each given as (seed, width). Tensors are named by position, as converters do."""
    model, size = ModelBuilder(), 8
    graph, step = model.main, {} if type == "float32" else {"scale": 0.1}
    last = graph.input([1, size], type, name="x", **step)
    for seed, width in layers:
        weights = np.random.RandomState(seed).uniform(-1, 1, (width, size))
        stored = {"data": np.round(weights * 127), "scale": 1 / 127} if step else {"data": weights}
        kernel, result = graph.tensor(weights.shape, type, **stored), graph.tensor([1, width], type, **step)
        settings = options("FullyConnected", fusedActivationFunction=activation)
        graph.operator("FULLY_CONNECTED", [last, kernel, -1], [result], settings)
        last, size = result, width
    graph.raw.outputs, graph.raw.tensors[last].name = [last], "y"
    return model


@pytest.fixture
def differences(gate):
    def differences(old, new):
        outcome = gate("diff", old.save(Path("old.tflite")), new.save(Path("new.tflite")))
        assert outcome.code == 0
        found = {}
        for difference in outcome.model["change"]["differences"]:
            found.setdefault(difference["kind"], []).append(difference["message"])
        return found

    return differences


def test_figures_and_contract(gate):
    outcome = gate("diff", dense().save(A), dense("int8", outputs=6).save(B))
    change = outcome.model["change"]
    assert [(change[it]["mode"], change[it]["macs"]) for it in ("old", "new")] == [("float32", 32), ("int8", 48)]
    assert [change[it]["flash_bytes"] for it in ("old", "new")] == [A.stat().st_size, B.stat().st_size]
    assert "output 'y': type float32 -> int8, shape [1, 4] -> [1, 6]" in change["differences"][1]["message"]


@pytest.mark.parametrize("type", ["float32", "int8"])
def test_a_layer_among_its_likes_is_found_where_it_was_inserted(differences, type):
    found = differences(chain((1, 8), (2, 8), (3, 8)), chain((1, 8), (9, 8), (2, 8), (3, 8), type=type))
    assert found["operators"] == ["added operator 1 (FULLY_CONNECTED), giving [1, 8]"]
    assert found.get("weights") == (None if type == "float32" else ["3 layers with constants: 3 equal within rounding"])


def test_only_the_retrained_layer_is_named_though_all_were_quantized(differences):
    found = differences(chain((1, 8), (2, 8), (3, 8)), chain((1, 8), (7, 8), (3, 8), type="int8"))
    summary, layer = found["weights"]
    assert summary == "3 layers with constants: 1 changed, 2 equal within rounding"
    old, new = (np.random.RandomState(seed).uniform(-1, 1, 64) for seed in (2, 7))
    percent = round(np.linalg.norm(new - old) / np.linalg.norm(old) * 100, -1)
    assert layer == f"operator 1 (FULLY_CONNECTED): weights changed by {percent:g}%"
    assert any("weights float32 -> int8 per tensor in 3 layers" in it for it in found["quantization"])


def test_a_widened_layer_is_the_same_layer(differences):
    found = differences(chain((1, 8), (2, 16), (3, 4)), chain((1, 8), (2, 32), (3, 4)))
    assert found["operators"] == ["operator 1 (FULLY_CONNECTED): output [1, 16] -> [1, 32]"]
    assert "operator 2 (FULLY_CONNECTED): weights [4, 16] -> [4, 32]" in found["weights"]


def test_layers_that_swap_places_and_options_that_change(differences):
    assert "now reads an input" in differences(chain((1, 8), (2, 8)), chain((2, 8), (1, 8)))["operators"][0]
    (message,) = differences(chain((1, 8)), chain((1, 8), activation=1))["operators"]
    assert message.endswith("fused_activation_function NONE -> RELU")


def test_one_weight_among_many_is_not_missed(differences):
    new = dense(inputs=500, outputs=100)
    new.raw.buffers[1].data = data = new.raw.buffers[1].data.copy()
    data[4 * 777] ^= 1
    assert differences(dense(inputs=500, outputs=100), new)["weights"][1].endswith("(1 of 50,000 values)")


def test_versions_metadata_and_names(differences):
    new = dense()
    new.raw.subgraphs[0].tensors[1].name = "kernel"
    assert differences(dense(), new) == {
        "metadata": ["the bytes differ, but not the contract, the layers or their weights"]
    }
    new.raw.operatorCodes[0].version = 9
    new.metadata("labels", b"cat")
    assert differences(dense(), new) == {"operators": ["FULLY_CONNECTED v1 -> v9"], "metadata": ["added 'labels'"]}


def test_every_way_to_quantize_a_converted_model_keeps_its_layers_and_weights(gate, corpus):
    for name in ("inception", "residual", "squeeze_excite", "transpose_conv", "depthwise"):
        old, *others = sorted((corpus / "converted").glob(f"{name}.*"), key=lambda path: ".f32." not in path.name)
        for new in others:
            messages = [it["message"] for it in gate("diff", old, new).model["change"]["differences"]]
            assert not [it for it in messages if it.startswith(("added op", "removed the", "operator "))], new


@pytest.mark.parametrize(
    ("growth", "figures"),
    [
        ("{flash: 10%}", ["flash"]),
        ("{flash: 1KiB, macs: 32}", []),
        ("{macs: 31}", ["macs"]),
        ("{macs: 100%}", []),
        ("{macs: 99%}", ["macs"]),
    ],
)
def test_growth_budgets(gate, configure, growth, figures):
    configure(f"defaults: {{targets: tflm, growth: {growth}}}")
    outcome = gate("diff", dense().save(A), dense(outputs=8).save(B))
    assert [it["details"]["figure"] for it in outcome.findings("growth-budget")] == figures
    assert outcome.code == bool(figures)
    assert gate("diff", B, A).code == 0


def test_the_arena_is_held_on_every_target(gate, configure):
    configure("defaults: {targets: [litert, tflm], growth: {arena: 1KiB}}")
    outcome = gate("diff", dense().save(A), dense(outputs=999).save(B))
    assert [it["target"] for it in outcome.findings("growth-budget")] == ["litert", "tflm"]


def test_a_replacement_is_held_to_the_listed_models_runtime(gate, configure):
    new = dense()
    new.raw.operatorCodes[0].version = 9
    assert gate("diff", dense().save(A), new.save(B)).code == 0
    configure(f"models: [{{path: {A}, growth: {{runtime: false}}}}]")
    assert "ran on TFLite 1.13" in gate("diff", A, B).finding("runtime-raised")["message"]


@pytest.mark.parametrize("budget", ["flash: -1", "flash: 0.05", "macs: lots", "runtime: 2.14", "ram: 1"])
def test_a_bad_budget_is_an_error(cli, configure, budget):
    configure(f"defaults: {{growth: {{{budget}}}}}")
    outcome = cli("check", dense().save(A))
    assert (outcome.code, ".tflite-gate.yaml:1" in outcome.err) == (2, True)


def test_c_arrays_on_either_side_and_at_a_revision(gate, cli, repository, settle):
    Path("model.cc").write_text(cli("export", "c-array", A).out)
    settle()
    assert gate("diff", A, "model.cc").model["change"]["state"] == "unchanged"
    Path("model.cc").write_text(cli("export", "c-array", B).out)
    assert gate("diff", "main", "model.cc").model["change"]["state"] == "changed"
    assert gate("diff", "main:model.cc", A).model["change"]["state"] == "unchanged"


def test_says_that_no_model_differs(cli, repository):
    assert cli("diff", "main").out == "PASS: no model differs from main\n"


def test_revisions(gate, repository, monkeypatch):
    dense(seed=5).save(A)
    B.unlink()
    chain((1, 64)).save(Path("models/c.tflite"))
    monkeypatch.chdir("models")

    def states(*sides):
        return {model["path"]: model["change"]["state"] for model in gate("diff", *sides).json["models"]}

    assert states("main") == {"a.tflite": "changed", "c.tflite": "added"}
    assert states("main", "a.tflite") == states("main:models/a.tflite") == {"a.tflite": "changed"}
    assert states("main:./a.tflite", "HEAD") == {"HEAD:models/a.tflite": "unchanged"}
    commit_all()
    assert states("main", "work") == {"work:models/a.tflite": "changed", "work:models/c.tflite": "added"}
    assert gate("diff", "main", "work").json["relaxations"][0]["model"] == "b.tflite"


@pytest.mark.parametrize(
    ("sides", "words"),
    [
        ([A, "gone.tflite"], "no file gone.tflite"),
        (["main:gone.tflite", A], "no file main:gone.tflite"),
        (["mian", A], "'mian' names no commit"),
        (["models", A], "is a folder"),
        ([A], "name what to compare"),
        ([A, A, A], "3 arguments"),
        ([".tflite-gate.yaml", A], ".tflite-gate.yaml: "),
    ],
)
def test_bad_sides_are_errors(cli, repository, sides, words):
    outcome = cli("diff", *sides)
    assert outcome.code == 2
    assert words in outcome.err + outcome.out


def test_a_broken_new_side_fails(gate):
    dense().save(A)
    B.write_bytes(A.read_bytes()[:100])
    assert gate("diff", A, B).rules() == {"not-a-model"}


def test_the_base_install_is_enough(repository):
    dense("int8").save(A)
    program = (
        "import sys; sys.modules['numpy'] = None; from tflite_gate.cli import main;"
        "sys.exit(main(['diff', 'main']) or main('check --base main --changed-since main --shard 1/1'.split()))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("weights float32 -> int8")) == (0, 2), done.stderr


@pytest.mark.parametrize("lfs", [False, True])
def test_the_documented_git_setting(repository, settle, lfs):
    if lfs:
        need_tool("git-lfs")
        git("lfs", "install", "--local")
        git("lfs", "track", "*.tflite")
        git("add", "--renormalize", ".")
        settle()
    page = Path(__file__).parents[2] / "docs" / "changes.md"
    (line,) = (line for line in page.read_text().splitlines() if line.startswith("git config diff."))
    program = line.replace("tflite-gate diff", f"{sys.executable} -m tflite_gate diff")
    subprocess.run([need_tool("sh"), "-c", program], check=True)
    dense("int8").save(A)
    B.unlink()
    shown = git("diff").stdout
    assert "float32 -> int8" in shown
    assert "b/models/b.tflite\n  the model was removed" in shown
    git("add", A)
    git("commit", "--message", "Quantize")
    assert "float32 -> int8" in git("show", "--ext-diff").stdout


def test_an_operator_replaced_by_its_equivalent_is_one_change(differences):
    def flatten(name):
        model = ModelBuilder()
        model.main.operator(name, [model.main.input([1, 1, 8])], [model.main.output([1, 8])])
        return model

    assert differences(flatten("SQUEEZE"), flatten("RESHAPE"))["operators"][2:] == ["operator 0 (RESHAPE): was SQUEEZE"]


@pytest.mark.parametrize(("targets", "is_named"), [(["tflm"], False), (["tflm", "litert"], True)])
def test_the_release_of_tflite_is_named_only_where_a_target_runs_it(cli, gate, targets, is_named):
    command = ["diff", str(dense().save(A)), str(dense("int8").save(B)), *(f"--target={it}" for it in targets)]
    assert ("  runtime  " in cli(*command).out, "Needs" in cli(*command, "--format=markdown").out) == (is_named,) * 2
    assert gate(*command).model["change"]["new"]["minimum_runtime"].startswith("TFLite ")
