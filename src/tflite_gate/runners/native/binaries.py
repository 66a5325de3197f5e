"""The runner and the runtime library for a device: the user's own, or else the defaults."""

from __future__ import annotations

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import urlsplit

from tflite_gate.core.archives import check_unpacking
from tflite_gate.core.errors import GateError, needs_extra
from tflite_gate.core.paths import display_path
from tflite_gate.model.faults import is_lfs_pointer
from tflite_gate.project.settings.device import Binary, DeviceSettings
from tflite_gate.runners.cache import cached_folder, check_digest, file_digest
from tflite_gate.runners.devices import CannotServe, Fingerprint
from tflite_gate.runners.process import zig
from tflite_gate.runners.wheels import PinnedWheel

# Google's wheel exports the TFLite C API, though it does not promise to. So the release is pinned.
PACKAGE, RELEASE, LIBRARY = "litert-lm-api", "0.18.1", "liblitert-lm.so"
WHEELS = {
    ("android", "arm64-v8a"): (
        "android_23_arm64_v8a",
        "95826534a48f79a8fbcc6b47838d1a85cbfdebe7f1c7939d98780167a74fb1de",
    ),
    ("android", "x86_64"): ("android_23_x86_64", "1c7940aedcad3ea1946016bf4c457cc438bd9ebe508f52705174568ab1cd0338"),
    ("linux", "arm64-v8a"): (
        "manylinux_2_27_aarch64",
        "9c0e02bf7596693d9adbf6bfbb1bf08ae60c61abf9fa22dff19e5afe6af276f2",
    ),
    ("linux", "x86_64"): ("manylinux_2_27_x86_64", "b2fe9b9a87afe991a7b0d29615b0bfc3d41c7a0ac28e9c54436676482bca2e5b"),
}
_OLDEST_ANDROID = 8  # that the library is known to load on
_NAME_YOUR_OWN = "name your own under `device:` as `library:`"
_DOWNLOAD_SECONDS = 60
_MOST_UNPACKED_BYTES = 1 << 31

SOURCES = Path(__file__).with_name("c")
RUNNER = "tflite-gate-runner"
FLAGS = ("-std=gnu11", "-O2", "-Wall", "-Wextra", "-Wconversion", "-Wshadow")

# glibc 2.27 is the oldest that the default library runs on.
_TARGETS = {
    ("android", "arm64-v8a"): "aarch64-linux-android",
    ("android", "armeabi-v7a"): "arm-linux-androideabi",
    ("android", "x86_64"): "x86_64-linux-android",
    ("linux", "arm64-v8a"): "aarch64-linux-gnu.2.27",
    ("linux", "x86_64"): "x86_64-linux-gnu.2.27",
}
# With GNU's EABI, code for 32-bit Arm calls memset and memcpy by those names.
_WITHOUT_LIBC = ("-nostdlib", "-ffreestanding", "-fno-stack-protector", "-fPIC", "-g0", "-meabi", "gnu")
_LARGEST_PAGE = 16384  # from Android 15 on

_ELF_MACHINES = {3: "x86", 40: "armeabi-v7a", 62: "x86_64", 183: "arm64-v8a"}
_NARROWER_ABI = {"arm64-v8a": "armeabi-v7a", "x86_64": "x86"}


@dataclass(frozen=True)
class Library:
    """The files to load, in order, and the name that goldens record."""

    name: str
    files: list[Path]


def require_served(device: Fingerprint, settings: DeviceSettings) -> None:
    """Raises CannotServe if neither the defaults nor the config provide for the device. This fetches nothing."""
    kind = device.system, device.abi
    if not _meant_for(device, settings.runner) and kind not in _TARGETS:
        raise CannotServe(
            f"the runner cannot be built here for {' '.join(kind)}; build it with {SOURCES / 'CMakeLists.txt'}, "
            "and name it in the config under `device:` as `runner:`"
        )
    if _meant_for(device, settings.library):
        return
    if kind not in WHEELS:
        raise CannotServe(f"{PACKAGE} has no library for {' '.join(kind)}; {_NAME_YOUR_OWN}")
    if device.is_before_android(_OLDEST_ANDROID):
        raise CannotServe(
            f"{PACKAGE} is too new for Android {device.android_version}; use Android {_OLDEST_ANDROID} or newer"
        )


def require_own_files_fit(device: Fingerprint, settings: DeviceSettings) -> None:
    """Raises CannotServe if a file that the config names by its path is for another ABI. This fetches nothing."""
    _own_files([it for it in settings.runner if not it.url], device)
    for path in _own_files([it for it in settings.library if not it.url], device):
        _shared_objects(path, file_digest(path), device.abi)


def find_runner(device: Fingerprint, settings: DeviceSettings) -> Path:
    own = _own_files(settings.runner, device)
    return own[0] if own else build_runner(device.system, device.abi)


def find_library(device: Fingerprint, settings: DeviceSettings) -> Library:
    require_served(device, settings)
    own = {path: file_digest(path) for path in _own_files(settings.library, device)}
    if not own:
        return Library(f"{PACKAGE} {RELEASE}", [default_library(device.system, device.abi)])
    name = ", ".join(f"{path.name} {digest[:12]}" for path, digest in own.items())
    return Library(name, [file for path, digest in own.items() for file in _shared_objects(path, digest, device.abi)])


def default_library(system: str, abi: str) -> Path:
    if (system, abi) not in WHEELS:
        raise GateError(f"{PACKAGE} has no library for {system} {abi}; {_NAME_YOUR_OWN}")
    platform, digest = WHEELS[system, abi]

    def fetch(folder: Path) -> None:
        wheel = PinnedWheel(PACKAGE, RELEASE, digest, platform).download(folder, "the runtime library", _NAME_YOUR_OWN)
        _extract(wheel, "litert_lm", folder)
        wheel.unlink()

    return cached_folder(f"{PACKAGE}-{RELEASE}-{platform}", fetch) / LIBRARY


def _meant_for(device: Fingerprint, binaries: Sequence[Binary]) -> list[Binary]:
    return [binary for binary in binaries if binary.only in (None, device.system, device.abi)]


def _own_files(binaries: Sequence[Binary], device: Fingerprint) -> list[Path]:
    paths = [_own_file(binary) for binary in _meant_for(device, binaries)]
    for path in paths:
        if (abi := _elf_abi(path)) not in (None, device.abi, _NARROWER_ABI.get(device.abi)):
            raise CannotServe(f"{path.name} is for {abi}, not {device.abi}; name a file for each ABI, with `only:`")
    return paths


def _elf_abi(path: Path) -> str | None:
    with path.open("rb") as file:
        header = file.read(20)
    return _ELF_MACHINES.get(int.from_bytes(header[18:], "little")) if header.startswith(b"\x7fELF") else None


def _own_file(binary: Binary) -> Path:
    if binary.url and binary.sha256:
        return _download(binary.url, binary.sha256)
    path = Path(binary.path or "")
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise GateError(f"cannot read {display_path(str(path))}, which `device:` names: {error.strerror}") from None
    if is_lfs_pointer(start):
        raise GateError(f"{display_path(str(path))} is a Git LFS pointer; run `git lfs pull`")
    if binary.sha256:
        check_digest(path, binary.sha256, display_path(str(path)))
    return path


def _download(url: str, digest: str) -> Path:
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise GateError(f"a `url` under `device:` is not one: {error}") from None
    # A password or a signed query must not reach the log.
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def fetch(folder: Path) -> None:
        try:
            import requests
        except ImportError:
            raise needs_extra("downloading a library", "device") from None
        path = folder / (PurePosixPath(parts.path).name.strip(".") or "download")
        try:
            with requests.get(url, stream=True, timeout=_DOWNLOAD_SECONDS) as response, path.open("wb") as file:
                if not response.ok:
                    raise GateError(f"cannot download {shown}: {response.status_code} {response.reason}")
                file.writelines(response.iter_content(1 << 20))
        except requests.RequestException as error:
            raise GateError(f"cannot download {shown}: {type(error).__name__}") from None
        check_digest(path, digest, shown)

    return next(cached_folder(f"download-{digest}", fetch).iterdir())


def _shared_objects(path: Path, digest: str, abi: str) -> list[Path]:
    """Returns the file itself, or the libraries for the ABI if it is an .aar."""
    if not zipfile.is_zipfile(path):
        return [path]
    folder = cached_folder(f"aar-{abi}-{digest[:32]}", lambda folder: _extract(path, f"jni/{abi}", folder))
    # A delegate's library may need the runtime's, and has the longer name.
    return sorted(folder.iterdir(), key=lambda file: (len(file.name), file.name))


def _extract(archive: Path, inside: str, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as members:
            check_unpacking(members, _MOST_UNPACKED_BYTES)
            libraries = [PurePosixPath(name) for name in members.namelist() if name.endswith(".so")]
            wanted = [library for library in libraries if str(library.parent) == inside]
            if not wanted:
                others = ", ".join(sorted({library.parent.name for library in libraries}))
                raise CannotServe(
                    f"{archive.name} has no library in {inside}{others and f', only for {others}'}; "
                    "name a file for each ABI, with `only:`"
                )
            for library in wanted:
                # On Windows, a drive or a backslash in the name would lead out of the folder.
                name = PureWindowsPath(library.name).name
                with members.open(str(library)) as source, (folder / name).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError) as error:
        raise GateError(f"{archive.name} is damaged ({error})") from None


def build_runner(system: str, abi: str) -> Path:
    target = _TARGETS[system, abi]
    recipe = [Path(__file__), *sorted(SOURCES.glob("*.[ch]"))]
    digest = sha256(b"".join(path.read_bytes() for path in recipe)).hexdigest()
    build = _build_for_android if system == "android" else _build_for_linux
    return cached_folder(f"runner-{system}-{abi}-{digest[:16]}", lambda folder: build(target, folder / RUNNER)) / RUNNER


def _build_for_linux(target: str, runner: Path) -> None:
    zig("cc", "-target", target, *FLAGS, "-s", *sorted(SOURCES.glob("*.c")), "-ldl", "-o", runner)


def _build_for_android(target: str, runner: Path) -> None:
    """Links against empty libraries with bionic's names. The phone's linker finds the real ones."""
    functions = re.findall(r"^extern [^(]*?(\w+)\(", (SOURCES / "libc.h").read_text(), re.MULTILINE)
    with tempfile.TemporaryDirectory() as scratch:

        def compiled(source: Path, *flags: str) -> Path:
            output = Path(scratch, source.stem + ".o")
            zig("cc", "-target", target, *_WITHOUT_LIBC, *flags, "-c", source, "-o", output)
            return output

        inputs = [compiled(source, *FLAGS, "-DWITHOUT_NDK") for source in sorted(SOURCES.glob("*.c"))]
        for name in ("libc", "libdl"):
            stub, library = Path(scratch, f"{name}.c"), Path(scratch, f"{name}.so")
            own = (function for function in functions if function.startswith("dl") == (name == "libdl"))
            stub.write_text("".join(f"void {function}(void) {{}}\n" for function in own))
            zig("ld.lld", "-shared", "-soname", library.name, compiled(stub, "-O2", "-w"), "-o", library)
            inputs.append(library)
        layout = ("-pie", "-z", "now", "-z", f"max-page-size={_LARGEST_PAGE}", "--hash-style=both")
        linker = "/system/bin/linker64" if "64" in target else "/system/bin/linker"
        zig("ld.lld", *layout, f"--dynamic-linker={linker}", "--no-undefined", *inputs, "-o", runner)
