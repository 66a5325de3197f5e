import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace

import pytest

from tflite_gate.runners import history as module
from tflite_gate.runners.devices import Fingerprint
from tflite_gate.runners.history import History, HistoryError, Run

PIXEL = Fingerprint("Tensor G3", "android", "arm64-v8a", "14", driver="r44")


@pytest.fixture
def history():
    return History()


def test_it_says_when_the_driver_changed(history, monkeypatch):
    for day, driver in enumerate(["r44", "r44", None, "r47", "r47"], 1):
        monkeypatch.setattr(module, "_now", lambda day=day: f"2025-03-0{day}")
        history.record("pixel", replace(PIXEL, driver=driver))
    updated = replace(PIXEL, driver="r47")
    assert history.changed_since("pixel", asdict(PIXEL), updated) == [
        "this phone's driver changed since the golden, from r44 to r47, between 2025-03-02 and 2025-03-04 UTC"
    ]
    assert history.changed_since("twin", asdict(PIXEL), updated) == [
        "this phone's driver is r47, but the golden was recorded with r44"
    ]
    assert history.changed_since("pixel", asdict(updated), updated) == []
    assert history.changed_since("pixel", asdict(PIXEL), replace(PIXEL, driver=None)) == []


def test_runs_come_back_newest_first(history):
    runs = [Run("a.tflite", "gpu", "pass", "ab12", 1.0, 2.0, 3.0), Run("it's.tflite", "cpu", "fail")]
    for run in runs:
        history.record("pixel", PIXEL, run)
    history.record("other", PIXEL, Run(os.fsdecode(b"caf\xe9"), "cpu", "pass"))
    assert history.runs("pixel") == runs[::-1]
    assert len(history.runs("other")) == 1


def test_processes_and_threads_share_a_new_file(history):
    program = """if True:
        from tflite_gate.runners.history import Fingerprint, History, Run
        for _ in range(10):
            History().record("pixel", Fingerprint("chip", "android", "arm64-v8a"), Run("m", "cpu", "pass"))
    """
    processes = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(2)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: history.record("pixel", PIXEL, Run("m", "cpu", "pass")), range(20)))
    assert [process.wait() for process in processes] == [0, 0]
    assert len(history.runs("pixel")) == 40


def change(path, statement):
    with closing(sqlite3.connect(path)) as database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: change(path, "PRAGMA user_version = 2"), "has format 2, and this tflite-gate reads up to 1"),
        (lambda path: change(path, "PRAGMA application_id = 0"), "is another program's database"),
        (lambda path: path.write_bytes(b"not SQLite" * 100), "is damaged"),
        (lambda path: os.truncate(path, 5000), "is damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(history, spoil, message):
    history.record("pixel", PIXEL)
    spoil(history.path)
    before = history.path.read_bytes()
    with pytest.raises(HistoryError, match=f"{history.path} {message}"):
        history.record("pixel", PIXEL)
    assert history.path.read_bytes() == before


@pytest.mark.parametrize("stored", ["'[]'", "'{'", "x'ff'"])
def test_a_fingerprint_that_cannot_be_read_is_damage(history, stored):
    history.record("pixel", PIXEL)
    with closing(sqlite3.connect(history.path)) as database, database:
        database.execute(f"UPDATE fingerprints SET fingerprint = {stored}")
    for use in (history.verify, lambda: history.changes("pixel"), lambda: history.record("pixel", PIXEL)):
        with pytest.raises(HistoryError, match=r"is damaged \(a fingerprint cannot be read"):
            use()
