"""What this machine lacks: packages, runtimes, Git, and the folders that runs use."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path
from tflite_gate.model.faults import is_lfs_pointer
from tflite_gate.project.config import Project
from tflite_gate.project.git import git, split_paths
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import Binary
from tflite_gate.runners import linux
from tflite_gate.runners.cache import cache_folder
from tflite_gate.runners.doctor.diagnosis import Diagnosis, failure, install_command, lack, ok, output_of, version_of
from tflite_gate.runners.history import History, HistoryError
from tflite_gate.targets import find_target
from tflite_gate.targets.runtimes import GPU, LITERT_PACKAGE, PACKAGES

if TYPE_CHECKING:
    from tflite_gate.runners.host import Host

# Runtimes are left out, because they are tried, and may be in another environment.
EXTRAS = {
    "sim": (
        "numpy",
        "flatbuffers",
        "Pillow",
        "matplotlib",
        "tqdm",
        "filelock",
        "platformdirs",
        "soundfile",
        "pycocotools",
    ),
    "device": ("adbutils", "perfetto", "pip", "protobuf", "pyserial", "requests", "ziglang"),
    "ci": ("requests",),
}

_INSTALL_LFS = "install git-lfs, and run `git lfs install` and `git lfs pull`"


def has_goldens(project: Project) -> bool:
    return os.path.isdir(project.absolute(project.goldens))


def check_extra(extra: str, is_needed: bool) -> Diagnosis:
    versions = {package: version_of(package) for package in EXTRAS[extra]}
    if absent := [package for package, version in versions.items() if version is None]:
        return lack(f"[{extra}]", f"lacks {', '.join(absent)}", install_command(extra), is_needed)
    return ok(f"[{extra}]", ", ".join(f"{package} {version}" for package, version in versions.items()))


def check_package(package: str, is_needed: bool) -> Diagnosis:
    if version := version_of(package):
        return ok(package, version)
    return lack(package, "not installed", f"pip install {package}", is_needed)


def check_runtimes(project: Project, models: Sequence[Settings]) -> Iterator[Diagnosis]:
    """A runtime is needed if a model would be simulated on it, in a project that has goldens."""
    try:
        from tflite_gate.runners.host import Host, HostRunner, choose_hosts
    except ImportError:
        for package in PACKAGES.values():
            yield lack(package.name, "cannot be tried without the [sim] extra", install_command(package.extra))
        return

    used: dict[Host, None] = {}
    for settings in models:
        targets = [find_target(name, project.targets) for name in settings.targets]
        used |= dict.fromkeys(choose_hosts(settings.replace(kernels=None), targets))
    for package in PACKAGES.values():
        for host in [host for host in used if host.package is package] or [Host(package)]:
            try:
                with HostRunner(host, Settings()) as started:
                    yield ok(package.name, f"{started.version}, in {host.python}")
            except GateError as error:
                detail, _, fix = str(error).partition("; to get it: ")
                fix = fix or "correct `runtime_python` in the config"
                is_needed = host in used and has_goldens(project)
                yield lack(package.name, detail.removeprefix(f"the {package} runtime is "), fix, is_needed)
    litert = next((host for host in used if host.package is LITERT_PACKAGE), Host(LITERT_PACKAGE))
    yield _check_gpu(litert, is_needed=any(settings.kernels == GPU for settings in models))


def _check_gpu(host: Host, is_needed: bool) -> Diagnosis:
    """Without a driver a GPU target's run is skipped, so only `kernels: gpu` needs one."""
    from tflite_gate.runners.gpu import GpuRunner

    try:
        with GpuRunner(host, Settings()) as gpu:
            return ok("gpu", f"{gpu.backend} on {gpu.adapter}" + (", a software driver" if gpu.is_software else ""))
    except GateError as error:
        detail, *fix = re.split(r"; to get [^:]+: ", str(error), maxsplit=1)
        return lack("gpu", detail, fix[0] if fix else None, is_needed)


def check_git(root: str, models: Sequence[str]) -> Iterator[Diagnosis]:
    version = _answer("--version")
    yield ok("git", version) if version else lack("git", "not installed; the hooks need it", "install Git")
    lfs = _answer("lfs", "version")
    pointers = list(filter(_is_pointer, models))
    if pointers:
        more = f" and {len(pointers) - 1} more models" if len(pointers) > 1 else ""
        fix = "run `git lfs pull`" if lfs else _INSTALL_LFS
        yield lack("git-lfs", f"only a pointer is checked out for {pointers[0]}{more}", fix, is_needed=True)
    elif lfs:
        yield ok("git-lfs", lfs)
    elif _uses_lfs(root):
        yield lack("git-lfs", "not installed, but this repository keeps files in it", _INSTALL_LFS, is_needed=True)
    else:
        yield ok("git-lfs", "not installed, and not used here")


def _answer(*arguments: str) -> str | None:
    with suppress(GateError):
        return git(*arguments).decode(errors="replace").strip()
    return None


def _uses_lfs(root: str) -> bool:
    with suppress(GateError):
        return bool(split_paths(git("ls-files", "-z", ":(attr:filter=lfs)", cwd=root)))
    return False


def _is_pointer(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return is_lfs_pointer(file.read(64))
    return False


def check_zig(is_needed: bool) -> Diagnosis:
    if find_spec("ziglang") and (version := output_of(sys.executable, "-m", "ziglang", "version")):
        return ok("zig", version)
    return lack("zig", "not installed, so no runner or firmware can be built", install_command("device"), is_needed)


def check_qemu(is_needed: bool) -> Diagnosis:
    try:
        return ok("qemu", linux.find()[0])
    except GateError as error:
        return failure("qemu", error, is_needed)


def check_binaries(own: Sequence[Binary]) -> Iterator[Diagnosis]:
    for path in dict.fromkeys(binary.path for binary in own if binary.path):
        if not os.path.isfile(path):
            yield lack(
                "library", f"{display_path(path)} does not exist", "build it, or correct `device:`", is_needed=True
            )


def check_cache() -> Diagnosis:
    try:
        folder = cache_folder()
    except GateError:
        return lack("cache", "cannot be found without the [sim] extra", install_command("sim"))
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return ok("cache", str(folder))
    return lack("cache", f"{folder} cannot be written", "name another folder in TFLITE_GATE_CACHE")


def check_history() -> Diagnosis:
    try:
        history = History()
    except GateError:
        return lack("history", "cannot be found without the [sim] extra", install_command("sim"))
    if not os.path.exists(history.path):
        return ok("history", f"none yet at {history.path}")
    try:
        history.verify()
    except HistoryError as error:
        return failure("history", error, is_needed=False)
    return ok("history", str(history.path))
