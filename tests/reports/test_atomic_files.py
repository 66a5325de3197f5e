import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.needs import need_linux
from tflite_gate.core.files import replace_files, write_output

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs modes and links")


def failing(code, on_call=1):
    calls = []

    def call(*arguments):
        calls.append(arguments)
        if len(calls) == on_call:
            raise OSError(code, os.strerror(code))

    return call


@pytest.fixture
def old():
    Path("old").write_bytes(b"old")
    return Path("old")


@posix_only
@pytest.mark.parametrize("follow_links", [True, False])
def test_a_link_is_followed_or_replaced(old, follow_links):
    old.chmod(0o640)
    Path("link").symlink_to(old)
    replace_files({"link": b"new"}, follow_links=follow_links)
    assert (Path("link").read_bytes(), Path("link").is_symlink()) == (b"new", follow_links)
    assert (old.read_bytes(), old.stat().st_mode & 0o777) == (b"new" if follow_links else b"old", 0o640)


def test_a_new_file_gets_its_folder_and_the_usual_mode_even_with_the_longest_name(old):
    path = Path("a/b", "n" * (100 if os.name == "nt" else 255))
    replace_files({str(path): b"new"})
    assert (list(path.parent.iterdir()), path.stat().st_mode) == ([path], old.stat().st_mode)


def test_no_file_is_replaced_unless_all_were_written(old, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC, on_call=2))
    with pytest.raises(OSError, match="No space left on device: 'second'"):
        replace_files({"old": b"new", "second": b"new"})
    assert (os.listdir(), old.read_bytes()) == (["old"], b"old")


def test_an_interruption_leaves_no_draft(old, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_output("old", b"new")
    assert (os.listdir(), old.read_bytes()) == (["old"], b"old")


def test_an_output_that_is_a_mount_point_is_written_in_place(old, monkeypatch):
    monkeypatch.setattr(os, "replace", failing(errno.EBUSY))
    write_output("old", b"new")
    assert (os.listdir(), old.read_bytes()) == (["old"], b"new")


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1"])
def test_an_output_may_be_standard_output_even_if_that_is_a_file(path):
    need_linux(path)
    script = f"from tflite_gate.core.files import write_output; write_output({path!r}, b'report')"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"report"
    with open("log", "w+b") as log:
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
        assert log.read() == b"report"
