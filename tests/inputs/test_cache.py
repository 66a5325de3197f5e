"""A run reads each sample once, however many passes it makes."""

import builtins
import tracemalloc
from collections import Counter
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
import pytest
from PIL import Image

from support.data import echo, wav, write
from tflite_gate.core.parallel import in_parallel
from tflite_gate.data import cache
from tflite_gate.data.arrays import known_raw
from tflite_gate.data.cache import cached, sample_cache

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4) / 16


@pytest.fixture
def opens(monkeypatch):
    counts, real_open = Counter(), builtins.open

    def counting_open(file, *arguments, **named):
        if isinstance(file, str) and Path(file).parent.name == "data":
            counts[Path(file).name] += 1
        return real_open(file, *arguments, **named)

    monkeypatch.setattr(builtins, "open", counting_open)
    return counts


class Producer:
    def __init__(self, length, size=1):
        self.length, self.size, self.made = length, size, 0

    def __call__(self):
        for number in range(self.length):
            self.made += 1
            yield [number, bytes(self.size)]

    def numbers(self, key="key"):
        return [item[0] for item in cached(key, self)]


def test_ten_photos_are_opened_ten_times(gate, configure, opens):
    for number in range(10):
        write(f"data/{number}.png", Image.fromarray(np.random.RandomState(number).randint(0, 255, (40, 40, 3), "u1")))
    echo("float.tflite", x=[1, 8, 8, 3])
    echo("int8.tflite", x=[1, 8, 8, 3], type="int8", scale=1 / 255, zero_point=-128)
    configure("""
        defaults:
          targets: [litert, tflm]
          inputs: data
          dataset: data
          image: {resize: crop, range: [0, 1]}
          snr: [20, 10]
          layers: true
        models:
          - path: float.tflite
          - {path: int8.tflite, reference: float.tflite, metrics: [agreement]}
        """)
    assert gate("golden", "update").code == 0
    opens.clear()
    assert gate("simulate", "--jobs", "2").code == 0
    assert opens == {f"{number}.png": 1 for number in range(10)}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.npz", {"x": VALUES, "labels": np.arange(3)}),
        ("a.csv", "0.5,1,2,3\n4,5,6,7\n"),
        ("a.wav", wav(VALUES, bits=32, encoding=3)),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") else "",
)
@pytest.mark.parametrize("preprocess", ["", "preprocess: features:f"])
def test_a_later_pass_needs_no_file_and_gives_the_same(read, name, content, preprocess):
    echo(x=[1, 4])
    write("features.py", "import os\ndef f(path): return [os.path.getsize(path)] * 4")
    path = write(f"data/{name}", content)

    def outline():
        return [
            (it.name, it.pin, it.inputs[0].tolist(), repr(it.label)) for it in read("audio: {fit: windows}", preprocess)
        ]

    expected = outline()
    with sample_cache():
        assert outline() == expected
        path.write_bytes(b"gone")
        assert outline() == expected


def test_the_next_run_reads_a_changed_file(values):
    echo(x=[1, 1])
    for number in (1, 2):
        write("data/a.csv", f"{number}\n")
        with sample_cache():
            assert values() == [[number]]
    write("data/a.csv", "3\n")
    assert values() == [[3]]


def test_other_settings_and_other_inputs_do_not_share_samples(values):
    write("data/a.csv", "2,4\n")
    with sample_cache():
        echo(x=[1, 2], type="int8", scale=0.5)
        assert (values("input_values: real"), values("input_values: quantized")) == ([[2, 4]], [[1, 2]])
        echo(x=[1, 2], type="int8", scale=0.25)
        assert values("input_values: quantized") == [[0.5, 1]]


def test_quantized_samples_keep_their_integers(read):
    echo(x=[1, 2], type="int8", scale=0.1)
    write("data/a.npy", np.int8([3, -7]))
    with sample_cache():
        for (case,) in (read(), read()):
            assert known_raw(case.inputs[0], case.entry.inputs[0]).tolist() == [[3, -7]]


def test_a_pass_that_stops_early_leaves_the_rest_to_the_next():
    producer = Producer(5)
    with sample_cache():
        next(cached("key", producer))[0] = "changed by its reader"
        assert producer.made == 1
        assert (producer.numbers(), producer.made) == ([0, 1, 2, 3, 4], 5)


def test_threads_share_one_decoding():
    producer = Producer(2000)
    with sample_cache():
        assert in_parallel(producer.numbers, ["key"] * 4, 4) == [list(range(2000))] * 4
    assert producer.made == 2000


def test_each_pass_meets_the_fault_in_a_file(refusal):
    echo(x=[1, 1])
    write("data/a.csv", "1\n2\n3\nx\n")
    with sample_cache():
        assert ["line 4: 'x' is not a number" in refusal() for _ in range(2)] == [True, True]


def test_what_does_not_fit_in_memory_goes_to_disk(monkeypatch):
    monkeypatch.setattr(cache, "_MEMORY_BYTES", 100_000)
    producer = Producer(100, 50_000)
    tracemalloc.start()
    try:
        with sample_cache():
            assert producer.numbers() == producer.numbers() == list(range(100))
        assert (producer.made, tracemalloc.get_traced_memory()[1] < 1_000_000) == (100, True)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("limit", ["_DISK_BYTES", "_MOST_ITEMS", "_MOST_KEYS", "a full disk"])
def test_what_does_not_fit_at_all_is_read_again(monkeypatch, limit):
    def no_space(file):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(cache, "_MEMORY_BYTES", 3000)
    if limit == "a full disk":
        monkeypatch.setattr(SpooledTemporaryFile, "rollover", no_space)
    else:
        monkeypatch.setattr(cache, limit, 1)
    producer = Producer(9, 1000)
    with sample_cache():
        assert [producer.numbers(key) for key in "abab"] == [list(range(9))] * 4
    assert producer.made > 18


def test_models_that_differ_in_a_limit_share_their_samples(gate, configure, opens):
    write("data/a.png", Image.new("RGB", (8, 8)))
    write("prepare.py", "def scale(pixels): return pixels / 255")
    for name in "ab":
        echo(f"{name}.tflite", x=[1, 8, 8, 3])
    configure("""
        defaults: {inputs: data, preprocess: 'prepare:scale'}
        models: [{path: a.tflite, arena: 1MiB}, {path: b.tflite, tolerance: {atol: 1}}]
    """)
    opens.clear()
    assert gate("golden", "update", "a.tflite").code == 0
    for_one = opens["a.png"]
    opens.clear()
    assert gate("golden", "update").code == 0
    assert opens["a.png"] == for_one > 0
