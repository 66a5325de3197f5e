import threading
import zipfile
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.native import ABI, chain, mul_delegate, runtime_library
from support.outcomes import error_of
from tflite_gate.runners.native import binaries
from tflite_gate.runners.native.binaries import build_runner

MODEL = Path("model.tflite")


@pytest.fixture
def set_library(set_device, monkeypatch, tmp_path):
    """With an empty cache, and the test delegate in gpu.aar."""
    runner = build_runner("linux", ABI)
    with zipfile.ZipFile("gpu.aar", "w") as archive:
        archive.write(mul_delegate(), f"jni/{ABI}/libgpu_jni.so")
    monkeypatch.setenv("TFLITE_GATE_CACHE", str(tmp_path / "cache"))
    chain().save(MODEL)
    return lambda *library: set_device(runner=str(runner), library=library, delegates="gpu")


@pytest.fixture
def server(project, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=project)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_an_aar_is_downloaded_once_and_only_with_the_right_hash(gate, set_library, server):
    runtime, digest = str(runtime_library()), sha256(Path("gpu.aar").read_bytes()).hexdigest()
    set_library(runtime, {"url": f"{server}/gpu.aar", "sha256": "0" * 64})
    assert f"has the SHA-256 {digest}" in error_of(gate("device"))
    set_library(runtime, {"url": f"{server}/absent.aar?token=secret", "sha256": digest})
    assert error_of(gate("device")) == f"cannot download {server}/absent.aar: 404 File not found"

    set_library(runtime, {"url": f"{server}/gpu.aar", "sha256": digest}, {"path": "absent.so", "only": "android"})
    assert gate("device").model["devices"][0]["partitions"] == 1
    Path("gpu.aar").unlink()
    assert gate("device").model["devices"][0]["partitions"] == 1


@pytest.mark.parametrize(
    ("library", "complaint"),
    [
        ("absent.so", "cannot read absent.so"),
        ("model.tflite", "the runtime library does not load"),
        ("other.aar", f"has no library in jni/{ABI}, only for mips"),
        ({"path": "gpu.aar", "sha256": "f" * 64}, "so it was not used"),
    ],
)
def test_a_library_that_cannot_be_used_is_an_error(gate, set_library, library, complaint):
    with zipfile.ZipFile("other.aar", "w") as archive:
        archive.writestr("jni/mips/libtensorflowlite_jni.so", "")
    set_library(library)
    outcome = gate("device")
    assert outcome.code == 2
    assert complaint in outcome.model["error"]


def test_a_wheel_with_another_hash_is_not_used_or_cached(gate, set_library, monkeypatch, tmp_path):
    with zipfile.ZipFile(f"litert_lm_api-{binaries.RELEASE}-py3-none-any.whl", "w") as wheel:
        about = f"litert_lm_api-{binaries.RELEASE}.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: litert-lm-api\nVersion: {binaries.RELEASE}")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path.cwd()))
    set_library()
    assert "so it was not used" in error_of(gate("device"))
    assert [it.suffix for it in (tmp_path / "cache").iterdir()] == [".lock"]
