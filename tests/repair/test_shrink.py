import numpy as np
import pytest

from arena.wheel import ROOMY, measure
from support.builder import ModelBuilder, options, with_fields
from support.jobs import job_holding
from support.repairs import MICRO, XNNPACK
from tflite_gate.checks.repair.mending import static_findings
from tflite_gate.checks.repair.shrinking import shrink
from tflite_gate.data.generated import generated_cases
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse
from tflite_gate.project.settings import Checkpoint, Settings
from tflite_gate.rewrite.checkpoints import find_checkpoints, moved_checkpoints, with_checkpoints_as_outputs
from tflite_gate.rewrite.edit import Edit
from tflite_gate.runners.host import HostRunner
from tflite_gate.runners.runner import evaluate
from tflite_gate.targets.arena import plan_arena
from tflite_gate.targets.arena.micro import OFFLINE_PLAN_NAME, offline_offsets, offline_plan

LONG = "sequential/a_long_name_as_converters_write/" * 3


class Shrunk:
    """Shrinks a model, and holds the result to what `--shrink` always promises."""

    def __init__(self, builder, *targets, **settings):
        job = job_holding(builder.build(), targets=targets or ("tflm",), **settings)
        steps = list(shrink(job))
        self.job = steps[-1].job if steps else job
        self.steps, self.old, self.model = [it.repair.name for it in steps], job.model, self.job.model
        self.heads = [[plan_arena(model, it).head_bytes for model in (self.old, self.model)] for it in job.targets]
        assert len(self.model.data) <= len(self.old.data)
        assert all(new <= old for old, new in self.heads)
        assert list(shrink(self.job)) == []

    def is_identical(self, host=MICRO):
        return outputs(self.old, host) == outputs(self.model, host)


def outputs(model, host=MICRO):
    with HostRunner(host, Settings()) as runner:
        runner.load(model)
        made_for = entries(model)[:1]
        cases = [it for it in generated_cases(made_for[0], Settings()) if it.name.startswith("random")]
        results = list(evaluate(runner, cases, runner.entries(model), made_for))
    assert {it.rejection for it in results} == {None}
    return [array.tobytes() for it in results for array in it.outputs]


def layer(graph, x, units, name=LONG, seed=0):
    weights = np.random.default_rng(seed).normal(size=(units, graph.raw.tensors[x].shape[-1]))
    y = graph.tensor([1, units], name=name)
    inputs = [x, graph.tensor(weights.shape, name="", data=weights), -1]
    graph.operator("FULLY_CONNECTED", inputs, [y], options("FullyConnected"))
    return y


def chain(graph, name=LONG):
    """Placing the largest first takes 1,056 bytes for these layers, where 768 are enough."""
    x = graph.input([1, 108])
    for n, units in enumerate([72, 72, 120, 4]):
        x = layer(graph, x, units, name and f"{name}{n}", seed=n)
    graph.raw.outputs.append(x)


def chained(name=LONG):
    model = ModelBuilder()
    chain(model.main, name)
    return model


def branched():
    """Both wide layers come first, so they are alive together."""
    model = ModelBuilder()
    graph = model.main
    x = graph.input([1, 4])
    wide = [layer(graph, x, 256, f"{LONG}wide{n}", seed=n) for n in range(2)]
    narrow = [layer(graph, it, 4, seed=it) for it in wide]
    graph.operator("ADD", narrow, [graph.output([1, 4])], options("Add"))
    return model


def test_unused_tensors_are_dropped():
    model = chained(name="")
    model.main.tensor([100], data=1)

    shrunk = Shrunk(model, "litert")

    assert (shrunk.steps[0], len(shrunk.model.subgraphs[0].tensors)) == ("unused", 9)


def test_equal_constants_share_a_buffer_unless_something_may_write_to_them():
    model = ModelBuilder()
    graph = model.main
    x = graph.input([64])
    for name, fields in [("ADD", {}), ("MUL", {}), ("ADD", {"isVariable": True}), ("Repacker", {})]:
        graph.operator(name, [x, graph.tensor([64], data=2, **fields)], [graph.output([64])])

    shrunk = Shrunk(model)

    new = shrunk.model.subgraphs[0]
    assert "duplicate-buffers" in shrunk.steps
    assert [new.input(it, 1).buffer for it in new.operators] == [1, 1, 2, 3]


def test_weights_with_other_scales_keep_their_own_buffer():
    model = ModelBuilder()
    graph = model.main
    x = graph.input([1, 8])
    for scale in (1, 2, 1):
        weights = graph.tensor([8, 8], "int8", data=3, scale=scale)
        graph.operator("FULLY_CONNECTED", [x, weights, -1], [graph.output([1, 8])], options("FullyConnected"))

    shrunk = Shrunk(model, "litert")

    assert [it.buffer for _, it in shrunk.model.tensors() if it.data] == [1, 2, 1]
    assert shrunk.is_identical(XNNPACK)


def test_only_the_names_that_something_reads_stay():
    model = ModelBuilder()
    graph = model.main
    x = graph.input([4], "int8", name="in", scale=1)
    for name in (LONG, "block/relu;fused", "a/CHECKPOINT", "by index", "logits"):
        graph.operator("RELU", [x], [x := graph.tensor([4], "int8", name=name, scale=1)])
    graph.operator("SOFTMAX", [x], [graph.output([4], "int8", name="out", scale=1 / 256, zero_point=-128)])
    for tensor in graph.raw.tensors:
        with_fields(tensor.quantization, min=[-1.0], max=[1.0])

    shrunk = Shrunk(model, checkpoints=(Checkpoint("relu"), Checkpoint("4")))

    names = [it.name for _, it in shrunk.model.tensors()]
    assert names == ["in", "", "block/relu;fused", "a/CHECKPOINT", "by index", "logits", "out"]
    tensors = Edit(shrunk.model).raw.subgraphs[0].tensors
    assert (list(tensors[0].quantization.min), tensors[1].quantization.min) == ([-1], None)


@pytest.mark.parametrize(("name", "instead"), [("inner", "inner"), ("", "1")])
def test_a_checkpoint_by_index_is_followed(name, instead):
    model = ModelBuilder()
    graph = model.main
    graph.tensor([100], data=1)
    graph.operator("ABS", [graph.input([4])], [inner := graph.tensor([4], name=name)])
    graph.operator("NEG", [inner], [graph.output([4], name=name and "out")])
    settings = Settings(checkpoints=(Checkpoint("2"),))

    shrunk = Shrunk(model, checkpoints=settings.checkpoints)

    assert moved_checkpoints(shrunk.old, shrunk.model, settings) == {"2": instead}
    assert [it.operator.name for it in find_checkpoints(shrunk.model, shrunk.job.settings)] == ["ABS"]


def test_a_checkpoint_that_an_edit_drops_is_reported_and_shrinking_keeps_it():
    model = chained()
    model.main.operator("ABS", [0], [model.main.tensor([1, 108], name="aside")])
    old, settings = parse(model.build()), Settings(checkpoints=(Checkpoint("aside"),))

    assert moved_checkpoints(old, Edit(old).finish(), settings) == {"aside": None}
    assert len(find_checkpoints(Shrunk(model, checkpoints=settings.checkpoints).model, settings)) == 1


@pytest.mark.parametrize(("target", "host"), [("tflm", MICRO), ("litert", XNNPACK)])
def test_one_branch_is_finished_before_the_next_begins(target, host):
    shrunk = Shrunk(branched(), target)

    assert "operator-order" in shrunk.steps
    assert shrunk.heads[0][0] > 2048 > 1280 > shrunk.heads[0][1]
    assert shrunk.is_identical(host)


def test_operators_with_state_keep_their_order():
    model = branched()
    state = model.main.tensor([1], isVariable=True)
    for operator in model.main.raw.operators[:4]:
        operator.inputs[2] = state

    assert "operator-order" not in Shrunk(model).steps


def test_a_plan_makes_the_real_arena_smaller(tmp_path):
    shrunk = Shrunk(chained(), "tflm", "litert", "stm32h743zi")

    assert (shrunk.steps[-1], shrunk.heads[0]) == ("offline-plan", [1056, 768])
    assert static_findings(shrunk.job) == []
    assert shrunk.is_identical()
    (path := tmp_path / "shrunk.tflite").write_bytes(shrunk.model.data)
    assert measure({path: [ROOMY]})[path][0]["head"] == 768


def test_checkpoints_are_right_in_a_planned_model():
    shrunk = Shrunk(chained(), checkpoints=(Checkpoint(f"{LONG}0"), Checkpoint(f"{LONG}1")))
    old, new = (
        with_checkpoints_as_outputs(it, find_checkpoints(it, shrunk.job.settings)) for it in (shrunk.old, shrunk.model)
    )

    assert "offline-plan" in shrunk.steps
    assert outputs(old) == outputs(new)


def test_a_plan_is_left_out_if_the_file_would_grow():
    assert Shrunk(chained(name="")).model.metadata == {}


def test_a_release_that_reads_no_plan_gets_none_and_is_not_credited_with_one():
    assert Shrunk(chained(), "tflm@2.1").model.metadata == {}
    assert Shrunk(chained(), "tflm@2.1", "tflm").heads == [[1056, 1056], [1056, 768]]


def test_a_plan_covers_subgraphs_unless_a_release_would_misread_it():
    model = ModelBuilder()
    chain(model.graph("branch"))
    other = model.graph("other")
    other.raw.outputs.append(layer(other, other.input([1, 108]), 4))
    main = model.main
    inputs = [main.tensor([1], "bool", data=True), main.input([1, 108])]
    main.operator("IF", inputs, [main.output([1, 4])], options("If", thenSubgraphIndex=1, elseSubgraphIndex=2))

    shrunk = Shrunk(model)

    assert "offline-plan" in shrunk.steps
    assert shrunk.is_identical()
    assert Shrunk(model, "tflm", "tflm@2022-06-01").model.metadata == {}


def test_a_plan_that_is_there_follows_its_tensors():
    model = ModelBuilder()
    graph = model.main
    graph.tensor([100], data=1)
    graph.operator("NEG", [graph.input([64])], [inner := graph.tensor([64], name=LONG)])
    graph.operator("ABS", [inner], [graph.output([64])])
    model.metadata(OFFLINE_PLAN_NAME, offline_plan([-1, 0, 0, 0]))  # in place, which no plan of ours is

    shrunk = Shrunk(model)

    assert (shrunk.steps, offline_offsets(shrunk.model)) == (["unused", "inner-names"], (0, 0, 0))


def test_a_compiled_model_is_left_alone():
    model = chained()
    model.main.operator("ethos-u", [0], [model.main.output([1])])

    assert Shrunk(model).steps == []
