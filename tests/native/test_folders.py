"""The cache and the history stay where the first release keeps them, and containers may share the cache."""

from pathlib import Path

import platformdirs
import pytest
from platformdirs.macos import MacOS
from platformdirs.unix import Unix
from platformdirs.windows import Windows

from tflite_gate.core.locks import DeviceBusy
from tflite_gate.runners.cache import cache_folder, cached_folder
from tflite_gate.runners.history import History

XDG = {"XDG_CACHE_HOME": "cached", "XDG_DATA_HOME": "kept"}


@pytest.mark.parametrize(
    ("system", "variables", "cache", "data"),
    [
        (Unix, {}, ".cache", ".local/share"),
        (Unix, XDG, "cached", "kept"),
        (MacOS, {}, "Library/Caches", "Library/Application Support"),
        (MacOS, XDG, "cached", "kept"),
        (Windows, {}, "CSIDL_LOCAL_APPDATA", "CSIDL_LOCAL_APPDATA"),
    ],
)
def test_on_each_system(monkeypatch, tmp_path, system, variables, cache, data):
    monkeypatch.setattr(platformdirs, "PlatformDirs", system)
    monkeypatch.setattr("platformdirs.windows.get_win_folder", lambda name: str(tmp_path / name))
    for name in (*XDG, "TFLITE_GATE_CACHE", "TFLITE_GATE_HISTORY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"HOME": "", **variables}.items():
        monkeypatch.setenv(name, str(tmp_path / value))
    assert cache_folder() == Path(tmp_path, cache, "tflite-gate")
    assert History().path == Path(tmp_path, data, "tflite-gate/history.sqlite")


def test_a_run_with_other_locks_waits_for_the_entry_that_is_being_made(monkeypatch, tmp_path):
    monkeypatch.setenv("TFLITE_GATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TFLITE_GATE_LOCK_SECONDS", "0")

    def make(folder):
        monkeypatch.setenv("TFLITE_GATE_LOCKS", str(tmp_path / "other container"))
        with pytest.raises(DeviceBusy, match="the cache's entry"):
            cached_folder("entry", lambda folder: (folder / "second").touch())
        (folder / "first").touch()

    assert [it.name for it in cached_folder("entry", make).iterdir()] == ["first"]


def test_whoever_may_write_the_cache_may_take_its_locks(monkeypatch, tmp_path):
    monkeypatch.setenv("TFLITE_GATE_CACHE", str(tmp_path / "cache"))
    cached_folder("entry", lambda folder: None)
    (lock,) = (tmp_path / "cache").rglob("*.lock")
    assert (lock.parent, lock.stat().st_mode & 0o777) == (tmp_path / "cache", 0o666)
