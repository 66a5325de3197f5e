"""What a file names stays in its folder, and what a config names is not run by `check`."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support import hostile
from support.builder import bundle, dense, described
from support.data import write
from support.goldens import ARRAYS, GOLDEN, copy_format_1
from support.needs import lacking
from tflite_gate.core.errors import GateError
from tflite_gate.runners.native import binaries


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["../{}", "..\\{}", "C:{}", "{root}/{}", "..", ""])
def test_a_manifest_names_only_a_file_beside_it(gate, name):
    copy_format_1()
    outside = (GOLDEN / ARRAYS).rename(GOLDEN.parent / ARRAYS)
    content, manifest = outside.read_bytes(), json.loads((GOLDEN / "manifest.json").read_text())
    write(
        GOLDEN / "manifest.json", json.dumps(manifest | {"arrays": name.format(ARRAYS, root=outside.parent.resolve())})
    )
    assert "in the golden's own folder" in gate("simulate").finding("golden-missing")["message"]
    assert (gate("golden", "update").code, outside.read_bytes()) == (0, content)


@pytest.mark.parametrize("name", ["manifest.json", "manifest.json.partial", ARRAYS, f"{ARRAYS}.partial"])
def test_an_update_does_not_write_through_a_link(gate, name):
    copy_format_1()
    outside = write("notes.txt", "mine").resolve()
    for damaged in (GOLDEN / "manifest.json", GOLDEN / ARRAYS):
        write(damaged, "?")
    (GOLDEN / name).unlink(missing_ok=True)
    try:
        (GOLDEN / name).symlink_to(outside)
    except OSError:
        lacking("this user may not make symbolic links")
    assert (gate("golden", "update").code, outside.read_text()) == (0, "mine")


@pytest.mark.parametrize("name", ["../labels.txt", "{root}/labels.txt"])
def test_a_file_that_metadata_names_comes_only_from_the_appended_zip(gate, project, tmp_path, name):
    name = name.format(root=tmp_path.as_posix())
    outside = write(tmp_path / "labels.txt", "a\nb\nc\nd\n")
    model = described(dense(), name).build()
    write("m.tflite", model)
    assert "which the file does not have appended" in gate("check").finding("metadata-invalid")["message"]
    with zipfile.ZipFile("m.tflite", "a") as archive:
        archive.writestr(name, "cat\ndog\n")
    assert "has 2 labels" in gate("check").finding("metadata-invalid")["message"]
    assert (files(tmp_path), outside.read_text()) == ({project / "m.tflite", outside}, "a\nb\nc\nd\n")


def test_the_members_of_an_npz_never_become_files(gate, project, tmp_path):
    dense().save(project / "m.tflite")
    write("x.npz", hostile.zip_of({"../x.npy": hostile.npy_header((1, 8)) + bytes(32)}))
    assert gate("golden", "update", "--inputs", "x.npz").code == 0
    assert files(tmp_path) == {project / "m.tflite", project / "x.npz", *files(project / GOLDEN)}


def test_a_bundles_members_stay_in_their_folders(cli, configure, project, tmp_path):
    names = ["../../../../a.tflite", "..\\..\\b.tflite", f"{tmp_path.as_posix()}/c.tflite", "C:d.tflite", ".."]
    write("m.task", bundle(dict.fromkeys(names, dense())))
    write("x.npz", {"x": np.eye(8, dtype=np.float32)[:2], "labels": np.arange(2)})
    configure("defaults: {dataset: x.npz, artifacts: kept, random_cases: 0, threads: 1}")
    before = files(tmp_path)
    assert cli("golden", "update").code == cli("simulate").code == 0
    for name in names:
        assert cli("export", "c-array", "m.task", "--member", name, "-o", "made/model.h", "--force").code == 0
    written = files(tmp_path) - before
    goldens = {path.parent for path in written if path.parent.parent == project / "tflite-goldens/m.task"}
    assert len(goldens) == len(files(project / "kept")) == len(names)
    assert {path.parent for path in written} - goldens == {project / "kept", project / "made"}


def test_an_aar_unpacks_into_its_own_folder(project, tmp_path):
    names = ["a.so", "../../../b.so", "..\\..\\c.so", "C:d.so"]
    members = [*(f"jni/x86/{name}" for name in names), "../e.so", f"{tmp_path.as_posix()}/f.so"]
    archive = write(project / "library.aar", hostile.zip_of(dict.fromkeys(members, "code")))
    (folder := project / "unpacked").mkdir()
    binaries._extract(archive, "jni/x86", folder)
    assert {folder / "a.so"} <= files(tmp_path) - {archive} <= {folder / f"{name}.so" for name in "acd"}


def test_an_aar_past_the_limit_is_not_unpacked(project):
    archive = write(project / "library.aar", hostile.zip_of_zeros("jni/x86/a.so", 2100))
    with pytest.raises(GateError, match="the limit is 2 GiB"):
        binaries._extract(archive, "jni/x86", project)
    assert files(project) == {archive}


# Exits 9 rather than start a program or load a library of the user's.
AUDITED_GATE = """
import os, sys
def audit(event, details):
    starts = event.startswith(("subprocess.", "os.exec", "os.posix_spawn", "os.spawn", "os.system", "ctypes."))
    if starts and "mine" in repr(details[:2]):
        os._exit(9)
sys.addaudithook(audit)
from tflite_gate.cli import main
sys.exit(main(sys.argv[1:]))
"""


def test_check_runs_nothing_that_the_config_names(configure):
    dense().save(Path("m.tflite"))
    write("samples/x.npy", hostile.npy_header((1, 8)) + bytes(32))
    write("mine.py", "open('ran', 'w').close()\ndef function(values, label=None): return values")
    for name in ("mine.so", "mine-python", "mine-runner"):
        write(name, "#!/bin/sh\ntouch ran\n").chmod(0o755)
    configure("""
        defaults:
          inputs: samples
          dataset: samples
          preprocess: mine:function
          metrics: {"mine.py:function": {min: 0}}
          runtime_python: ./mine-python
          operator_libraries: [{path: mine.so, registerers: [Register]}]
          delegate_libraries: [{path: mine.so}]
          device: {runner: mine-runner, library: mine.so}
        models: [m.tflite]
    """)

    def run(*arguments):
        return subprocess.run([sys.executable, "-c", AUDITED_GATE, *arguments]).returncode

    assert (run("check"), run("check", "m.tflite"), Path("ran").exists()) == (0, 0, False)
    run_by_simulate = run("simulate") == 9 or Path("ran").exists()
    assert run_by_simulate


def test_a_config_s_tags_build_no_objects(cli, configure):
    dense().save(Path("m.tflite"))
    configure("models: !!python/object/apply:os.mkdir [ran]")
    assert (cli("check").code, Path("ran").exists()) == (2, False)
