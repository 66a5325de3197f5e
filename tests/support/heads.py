"""Small models that end as real classifiers and detectors do."""

import numpy as np
from flatbuffers import flexbuffers

from support.builder import ModelBuilder, options


def classifier(bias, head="SOFTMAX"):
    """A dense layer from 8 values to a logit for each value of `bias`, and then the head."""
    model, classes = ModelBuilder(), len(bias)
    graph = model.main
    weights = np.random.RandomState(0).uniform(-1, 1, (classes, 8))
    operands = [
        graph.input([1, 8], name="x"),
        graph.tensor(weights.shape, data=weights),
        graph.tensor([classes], data=bias),
    ]
    logits = graph.tensor([1, classes], name="logits") if head else graph.output([1, classes], name="y")
    graph.operator("FULLY_CONNECTED", operands, [logits], options("FullyConnected"))
    if head == "ARG_MAX":
        axis, index = graph.tensor([], "int32", data=1), graph.output([1], "int32", name="y")
        graph.operator(head, [logits, axis], [index], options("ArgMax", outputType=2))
    elif head:
        own_options = options("Softmax", beta=1.0) if head == "SOFTMAX" else None
        graph.operator(head, [logits], [graph.output([1, classes], name="y")], own_options)
    return model


def ssd(scores, shift=0.0):
    """Detects the same two boxes in any input. `scores` has a row for each box, and a column for each of 2 classes."""
    model = ModelBuilder()
    graph = model.main
    nothing = graph.tensor([1, 1, 1])
    graph.operator("MUL", [graph.input([1, 1, 1], name="x"), graph.tensor([1], data=0)], [nothing], options("Mul"))

    def fixed(values):
        result = graph.tensor(np.shape(values))
        graph.operator("ADD", [nothing, graph.tensor(np.shape(values), data=values)], [result], options("Add"))
        return result

    anchors = graph.tensor([2, 4], data=[[0.3, 0.3 + shift, 0.2, 0.2], [0.7, 0.7 + shift, 0.2, 0.2]])
    operands = [fixed(np.zeros((1, 2, 4))), fixed([[[0, *row] for row in scores]]), anchors]
    shapes = {"boxes": [1, 2, 4], "classes": [1, 2], "scores": [1, 2], "count": [1]}
    settings = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 2, "use_regular_nms": False}
    settings |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.6}
    settings |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    outputs = [graph.output(shape, name=name) for name, shape in shapes.items()]
    graph.operator("TFLite_Detection_PostProcess", operands, outputs, custom_options=flexbuffers.Dumps(settings))
    return model


def constant(values):
    """A model of one 64x64 photo that always gives these values."""
    model = ModelBuilder()
    graph = model.main
    mean, nothing = graph.tensor([]), graph.tensor([])
    operands = [graph.input([1, 64, 64, 3]), graph.tensor([4], "int32", data=[0, 1, 2, 3])]
    graph.operator("MEAN", operands, [mean], options("Reducer"))
    graph.operator("MUL", [mean, graph.tensor([], data=0)], [nothing], options("Mul"))
    graph.operator(
        "ADD", [nothing, graph.tensor(values.shape, data=values)], [graph.output(values.shape)], options("Add")
    )
    return model
