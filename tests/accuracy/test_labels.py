"""Where labels come from. The model gives its input back, so each sample is its own scores."""

import csv
import json

import numpy as np
import pytest

from support.data import echo, running_sum, write
from support.jobs import job_of
from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.choice import MetricChoice
from tflite_gate.checks.accuracy.dataset import Dataset
from tflite_gate.core.errors import GateError
from tflite_gate.model.ports import entries
from tflite_gate.model.reader import parse

SCORES = np.eye(3, dtype=np.float32)
NAMES = "class_names: [ant, tiger cat, dog]"


@pytest.fixture
def expected(configure):
    """The class that each sample is held to. No runtime is started."""

    def classes(*lines):
        model = parse(memoryview(echo(x=[1, 3]).read_bytes()))
        configure("\n  ".join(["defaults:", "dataset: data", *lines]))
        settings, (entry,) = job_of("model.tflite").settings, entries(model)
        dataset = Dataset(model, entry, settings)
        answers = (Answer(case.name, case.file, case.inputs, case.label, False) for case in dataset.cases(None))
        labelled = list(dataset.labelled(answers))
        (scorer,) = MetricChoice(model, entry, settings, dataset).scorers(labelled[0])
        return [scorer.add(answer).expected for answer in labelled]

    return classes


@pytest.fixture
def files():
    for name, scores in zip("abc", SCORES, strict=True):
        write(f"data/{name}.npy", scores)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.txt", "2\n0\n1\n"),
        ("labels.txt", "dog\r\nAnt\r\n\r\ntiger cat".encode("utf-16")),
        ("labels.txt", "c.npy tiger_cat\nb.npy ant\na.npy dog\nabsent.npy dog\n"),
        ("labels.csv", "Test set\nlabel\n2\n0\n1\n"),
        ("labels.csv", "label\ndog\nant\ntiger cat\n"),
        ("labels.csv", "weight,label\n0.5,2\n1,0\n1,1\n"),
        ("labels.csv", "0,0,1\n1,0,0\n0,1,0\n"),
        ("labels.csv", "\ufeffTest set\n\nfile;label\nc.npy;1\n;\nb.npy;0\na.npy;2\n"),
        ("labels.csv", "class,id\n1,c\n0,b\n2,a\n"),
        ("labels.csv", "path,weight,label\nset\\data\\a.npy,0.5,2\ndata/b.npy,1,0\n./c.npy,1,1\n"),
        ("labels.npy", np.array([2.0, 0, 1])),
        ("labels.npy", SCORES[[2, 0, 1]]),
        ("labels.npy", np.array(["dog", "ant", "tiger cat"])),
        ("labels.json", json.dumps([2, 0, 1])),
        ("labels.json", json.dumps({"c.npy": 1, "b": "ant", "a.npy": "dog"})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_labels(expected, files, name, content):
    write(f"data/{name}", content)
    assert expected(NAMES) == ["dog", "ant", "tiger cat"]


@pytest.mark.parametrize(
    ("names", "encoding", "key"),
    [
        (["klein", "Größe", "mittel"], "cp1252", ""),
        (["猫", "狗", "鸟"], "gb2312", ""),
        (["犬", "ねこ", "鳥"], "shift_jis", "encoding: shift_jis"),
    ],
)
@pytest.mark.parametrize("labels", ["labels.txt", "labels.json", "sidecars"])
def test_labels_and_class_names_in_a_code_page(expected, files, names, encoding, key, labels):
    write("names.txt", "\r\n".join(names).encode(encoding))
    right = names[:0:-1] + names[1:2]
    write("labels.txt", "\n".join(right).encode(encoding))
    write("labels.json", json.dumps(right, ensure_ascii=False).encode(encoding))
    for sample, name in zip("abc", right, strict=True):
        write(f"sidecars/{sample}.txt", name.encode(encoding))
    assert expected("class_names: names.txt", f"labels: {labels}", key) == right


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("0\n1\n", "truth.csv holds 2 labels for 3 samples"),
        ("0\n1\n2\n0\n1\n", "truth.csv holds 5 labels for 3 samples"),
        ("a.npy,0\nb.npy,1\n", "truth.csv has no label for 'c.npy'"),
        ("a.npy,0\nb.npy,1\nc.npy,2\nb.npy,0", "line 2: '1 0' is no class"),
        ("a.npy,\nb.npy,\nc.npy,\n", "it names the samples, but gives none of them a label"),
        ("a.npy,0\nb.npy,\nc.npy,2", "line 2: '' is no class"),
        ("ant\ndgo\ndog\n", "line 2: there is no class 'dgo' in `class_names`; did you mean 'dog'?"),
        ("1\n2\n3\n", "line 3: there is no class 3"),
        ("0\n1.5\n2\n", "line 2: '1.5' is no class"),
    ],
)
def test_labels_that_do_not_fit(expected, files, content, words):
    write("truth.csv", content)
    with pytest.raises(GateError) as caught:
        expected("labels: truth.csv", NAMES)
    assert words in str(caught.value)


def test_an_accent_may_be_stored_apart_from_its_letter(expected):
    write("data/e\u0301.npy", SCORES[0])
    write("data/labels.csv", "\xe9.npy,cafe\u0301\n")
    assert expected("class_names: [a, caf\xe9, b]") == ["caf\xe9"]


def test_a_label_for_each_folder_of_steps(accuracy):
    running_sum(width=2)
    for name, step in (("a/1", [0, 3]), ("a/2", [2, 0]), ("b/1", [1, 0])):
        write(f"data/{name}.npy", np.float32(step))
    write("data/labels.csv", "b,0\na,1\n")
    report = accuracy("dataset: data", "sequences: folder", "sequence_output: last")
    assert (report["samples"], report["values"]) == (2, {"top-1": 1})


def test_an_offset(expected, files):
    write("truth.csv", "1\n2\n3\n")
    assert expected("labels: {path: truth.csv, offset: -1}") == ["0", "1", "2"]


def test_labels_in_order_need_one_order(expected):
    for name in ("2", "10"):
        write(f"data/{name}.npy", SCORES[0])
    write("data/labels.txt", "0\n1\n")
    with pytest.raises(GateError, match="put each file's name before its label"):
        expected()


def test_labels_beside_their_samples(expected):
    write("data/a.npz", {"x": SCORES, "truth": [1, 1, 0]})
    write("data/b.csv", "a,b,c,label\n1,0,0,dog\n")
    assert expected("labels: {array: truth}", NAMES) == ["tiger cat", "tiger cat", "ant", "dog"]
    with pytest.raises(GateError, match=r"a\.npz has no array 'y'"):
        expected("labels: {array: y}")
    with pytest.raises(GateError, match=r"'b\.csv' has a label, unlike the dataset's first sample"):
        expected()


def test_folders_are_classes(expected):
    write("data/dog/a.npy", SCORES[0])
    write("data/ant/a.npy", SCORES[0])
    assert expected(NAMES) == ["ant", "dog"]
    with pytest.raises(GateError, match=r"2 folders \(ant, dog\) for 3 classes"):
        expected()
    write("data/cat/a.npy", SCORES[0])
    assert expected() == ["ant", "cat", "dog"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffant\r\ntiger cat\r\ndog\r\n\r\n",
        "0 ant\n1  tiger cat\n2 dog",
        "1,ant\n2,tiger cat\n3,dog",
        'label\n"ant";\n"tiger cat";\n\n"dog";',
    ],
)
def test_a_file_of_class_names(expected, content):
    write("data/a.npz", {"x": SCORES, "y": [0, 1, 2]})
    write("names.txt", content)
    assert expected("class_names: names.txt") == ["ant", "tiger cat", "dog"]
    with pytest.raises(GateError, match="names 2 classes, from 'a' to 'b', but output 'x_out' has 3"):
        expected("class_names: [a, b]")


def test_the_wrong_samples_are_shown(score, cli):
    write("data/ant/all.npy", SCORES[[0] * 11 + [2]])
    write("data/dog/one.npy", SCORES[2])
    outcome = score("dataset: data", NAMES, x=[1, 3], run=cli, flags=["--artifacts", "out"])
    assert "top-1  92.31%  12 of 13\n" in outcome.out
    assert "1 of ant taken for dog\n    wrong:\n      ant/all.npy[11]  dog (1)  expected ant\n" in outcome.out
    with open("out/model.tflite.litert-xnnpack.predictions.csv") as file:
        assert [row["predicted"] for row in csv.DictReader(file)] == ["ant"] * 11 + ["dog"] * 2


@pytest.mark.parametrize(("way", "predicted"), [("each", "0 0 1 1"), ("last", "1 1"), ("mean", "0 1")])
def test_a_sequence_is_scored_by_step_or_whole(accuracy, way, predicted):
    running_sum(width=2)
    write("data/0/a.csv", "5,0\n0,0\n0,6\n")
    write("data/1/b.csv", "0,1\n")
    report = accuracy("dataset: data", "sequences: file", f"sequence_output: {way}")
    assert [prediction["predicted"] for prediction in report["predictions"]] == predicted.split()


def test_labels_that_are_not_json_name_their_line(expected, files):
    write("data/labels.json", '{"a": 1,\n"b": 2,,}')
    with pytest.raises(GateError, match=r"labels\.json: line 2 is not valid JSON"):
        expected()
