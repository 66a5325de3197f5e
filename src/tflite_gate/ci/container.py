"""Running the gate in its image, which has every runtime and gives the same numbers on any machine."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from glob import glob
from hashlib import sha256
from pathlib import Path, PurePosixPath

from tflite_gate import gate
from tflite_gate.ci.context import git_variables
from tflite_gate.core.errors import GateError, Terminated
from tflite_gate.core.paths import glob_base, work_tree_path
from tflite_gate.core.units import some
from tflite_gate.core.version import __version__
from tflite_gate.project.config import find_root
from tflite_gate.project.dependencies import UserModules
from tflite_gate.project.git import git, repository_root
from tflite_gate.project.job import Job
from tflite_gate.project.selection import Request, Selection
from tflite_gate.project.settings.device import CORTEX_M55
from tflite_gate.reports.delivery import deliver_failure

PLATFORM = "--platform=linux/amd64"  # the only one that TFLite Micro has wheels for
_PROGRAMS = ("docker", "podman")

_PACKAGE = Path(__file__).parents[1]
_DOCKERFILE = "src/tflite_gate/ci/Dockerfile"

_GATE_EXIT_CODES = (0, 1, 2, 130)
_KILLED = 137
# Nothing else of the caller's environment goes in, and so no token does.
_PASSED_ON = ("NO_COLOR", "TERM", "GITHUB_WORKSPACE", "CI_PROJECT_DIR")

# A mount on one of these, or above it, would hide the image's own programs.
_IMAGE_FOLDERS = ("/bin", "/etc", "/lib", "/opt/tflite-gate", "/opt/tflite-runtime", "/usr/lib", "/usr/local/bin")
_DRIVE = re.compile(r"^(--[a-z-]+=)?([a-z]+=)?([A-Za-z]):/")


class Engine:
    def __init__(self, program: str) -> None:
        """Raises GateError unless the engine answers."""
        self.name = program
        self._path = shutil.which(program) or program
        answer = self._call("info", "--format", "{{json .}}", capture=True)
        try:
            info = dict(json.loads(answer.stdout))
        except (ValueError, TypeError):
            info = {}
        # Some releases of Docker exit 0 with no daemon, and list the error.
        if answer.returncode or not info or info.get("ServerErrors"):
            reason = " ".join(info.get("ServerErrors") or ()) or answer.stderr.strip()
            raise GateError(f"{program} is not running: {reason}")
        is_rootless_podman = info.get("host", {}).get("security", {}).get("rootless")
        self._is_rootless = is_rootless_podman or "name=rootless" in (info.get("SecurityOptions") or ())

    @property
    def user(self) -> str:
        """The user inside a container whose files belong to the caller outside it."""
        if sys.platform == "win32" or self._is_rootless:
            return "0:0"
        return f"{os.getuid()}:{os.getgid()}"

    def has(self, image: str) -> bool:
        return self._call("image", "inspect", image, capture=True).returncode == 0

    def do(self, *arguments: str) -> None:
        """Runs a command of the engine, with its output on standard error."""
        if self._call(*arguments, capture=False).returncode:
            raise GateError(f"`{self.name} {arguments[0]}` failed; its output is above")

    def run(self, *arguments: str) -> int:
        """Waits while an interrupted engine stops the container. Ctrl-C reaches it by itself, and SIGTERM does not."""
        sys.stdout.flush()
        with subprocess.Popen([self._path, "run", *arguments]) as process:
            try:
                return process.wait()
            except KeyboardInterrupt as interrupt:
                if isinstance(interrupt, Terminated):
                    process.terminate()
                process.wait()
                raise

    def _call(self, *arguments: str, capture: bool) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [self._path, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if capture else sys.__stderr__,
                stderr=subprocess.PIPE if capture else None,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise GateError(f"cannot run {self.name}: {error.strerror}") from None


def find_engine() -> Engine:
    """The one in TFLITE_GATE_ENGINE, else the first that is installed and answers."""
    chosen = os.environ.get("TFLITE_GATE_ENGINE")
    reasons = []
    for program in [chosen] if chosen else filter(shutil.which, _PROGRAMS):
        try:
            return Engine(program)
        except GateError as error:
            reasons.append(str(error))
    raise GateError("; ".join(reasons) or "the container needs Docker or Podman, and neither is on the PATH")


def image_name() -> str:
    if chosen := os.environ.get("TFLITE_GATE_IMAGE"):
        return chosen
    digest = sha256(repr((_build_options(), _context())).encode()).hexdigest()
    # With a host in the name, no engine looks for it on a public registry.
    return f"localhost/tflite-gate:{__version__}-{digest[:16]}"


def provide_image(engine: Engine) -> str:
    """Makes sure that the engine has the image, and returns its name."""
    image = image_name()
    if engine.has(image):
        return image
    if os.environ.get("TFLITE_GATE_IMAGE"):
        engine.do("pull", PLATFORM, image)
    elif cache := os.environ.get("TFLITE_GATE_IMAGE_CACHE"):
        _load_or_build(engine, image, Path(cache))
    else:
        _build(engine, image)
    return image


def _load_or_build(engine: Engine, image: str, cache: Path) -> None:
    """A CI runner starts with no images. Its cache only saves time, so a fault in it fails nothing."""
    archive = cache / f"tflite-gate-{image.partition(':')[2]}.tar"
    if archive.exists():
        with suppress(GateError):
            engine.do("load", "--input", str(archive))
        if engine.has(image):
            return
    _build(engine, image)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        for old in cache.glob("tflite-gate-*.tar"):
            old.unlink()
        engine.do("save", "--output", str(archive), image)
    except (OSError, GateError) as error:
        print(f"tflite-gate: warning: the image was not cached: {error}", file=sys.stderr)


def _build(engine: Engine, image: str) -> None:
    print(f"tflite-gate: building {image}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(prefix="tflite-gate-") as folder:
        for name, content in _context().items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        dockerfile = str(Path(folder, _DOCKERFILE))
        engine.do("build", PLATFORM, *_build_options(), "--file", dockerfile, "--tag", image, folder)


def _build_options() -> list[str]:
    base = os.environ.get("TFLITE_GATE_BASE_IMAGE")
    return ["--build-arg", f"BASE_IMAGE={base}"] if base else []


def _context() -> dict[str, bytes]:
    """The installed package, laid out as in its repository."""
    names = (path.relative_to(_PACKAGE) for path in _PACKAGE.rglob("*") if path.is_file())
    kept = sorted(name.as_posix() for name in names if "__pycache__" not in name.parts)
    return {f"src/tflite_gate/{name}": (_PACKAGE / name).read_bytes() for name in kept}


def run_in_container(
    words: Sequence[str], request: Request, plan: gate.Plan, format_name: str, reports: Sequence[tuple[str, str]]
) -> int:
    """Runs the command line that `request` and `plan` came from. If it cannot start, the reports say why."""

    def prepare(selection: Selection) -> list[str]:
        if plan.steps[0].tier == "device":
            _require_emulator(selection.jobs)
        return _prepare(selection, [path for _, path in reports])

    try:
        return _run(words, gate.with_selection(request, prepare))
    except GateError as error:
        deliver_failure(error, format_name, reports)


def _require_emulator(jobs: Iterable[Job]) -> None:
    for job in jobs:
        devices = job.named_devices or ["the attached phones"]
        if others := [device for device in devices if device != CORTEX_M55]:
            raise GateError(
                f"the container's only device is {CORTEX_M55}, so it cannot run {job.name} on {some(others)}; "
                f"leave out --docker, or choose the emulator alone with --device {CORTEX_M55}"
            )


def _prepare(selection: Selection, outputs: Sequence[str]) -> list[str]:
    """Returns the engine's options that show the container each job's files, and fetches what it could not."""
    for job in selection.jobs:
        with suppress(GateError):  # the run reports it with the model
            if job.old:
                job.old.read()  # from LFS, for which the container has none of the caller's credentials
    functions = {function for job in selection.all_jobs for function in job.settings.user_functions()}
    found = (folder for function in functions for folder in UserModules(function, selection.tree).folders)
    search_path = ":".join(sorted({container_path(work_tree_path(folder)) for folder in found}))
    variables = _trust(selection.all_jobs) | ({"PYTHONPATH": search_path} if search_path else {})
    return [*mount_options(selection.all_jobs, outputs), *(f"--env={name}={it}" for name, it in variables.items())]


def _trust(jobs: Iterable[Job]) -> dict[str, str]:
    """A mount may seem to be another user's, so Git in there is told to accept what Git out here does."""
    roots = set()
    for folder in {os.curdir, *(find_root(os.path.dirname(work_tree_path(job.path))) for job in jobs)}:
        with suppress(GateError):
            roots.add(repository_root(folder))
    return git_variables([("safe.directory", container_path(root)) for root in sorted(roots)])


def _run(words: Sequence[str], options: Sequence[str]) -> int:
    engine = find_engine()
    image = provide_image(engine)
    code = engine.run(
        "--rm",
        PLATFORM,
        f"--user={engine.user}",
        "--security-opt=label=disable",  # SELinux would keep it from the mounts, short of relabelling the user's files
        *(["--tty"] if sys.stdout.isatty() and sys.stderr.isatty() else []),
        *(f"--env={name}" for name in _PASSED_ON if name in os.environ),
        *options,
        f"--workdir={container_path(os.getcwd())}",
        "--entrypoint=tflite-gate",
        image,
        *map(container_path, words),
    )
    if code == _KILLED:
        raise GateError(f"the container was killed; if it ran out of memory, give {engine.name} more")
    if code not in _GATE_EXIT_CODES:
        raise GateError(f"{engine.name} could not run {image} (exit code {code}); its output is above")
    return code


def container_path(word: str, separator: str = os.sep) -> str:
    """A path, or an argument that ends in one, as the container spells it: C:\\models is /c/models."""
    if separator == "/":
        return word
    return _DRIVE.sub(lambda it: f"{it[1] or ''}{it[2] or ''}/{it[3].lower()}/", word.replace(separator, "/"))


def mount_options(jobs: Sequence[Job], outputs: Iterable[str]) -> list[str]:
    """The repository, the projects and the folders of `outputs` can be written; other data only read."""
    written = [os.curdir, *_repository(), *outputs]
    read: list[str] = []
    for job in jobs:
        written += [job.project.root, job.project.absolute(job.project.goldens), job.settings.artifacts or os.curdir]
        read += job.files()
    _mounts(written, read)  # refuses a folder such as / before it is searched for links
    return _mounts(written, [*read, *_links_in(set(read))])


def _mounts(written: Sequence[str], read: Sequence[str]) -> list[str]:
    writable = _outermost(folder for path in map(work_tree_path, written) for folder in _folders(path))
    there = (path for path in map(_before_wildcard, map(work_tree_path, read)) if os.path.exists(path))
    readable = _outermost([*writable, *(folder for path in there for folder in _folders(path))])
    return [_mount(folder, folder not in writable) for folder in sorted({*writable, *readable})]


def _links_in(sources: Iterable[str]) -> Iterator[str]:
    """Yields the links among the samples of folders and globs, since they may lead anywhere."""
    for match in (path for it in sources for path in ([it] if os.path.exists(it) else glob(it, recursive=True))):
        below = (os.path.join(top, name) for top, folders, files in os.walk(match) for name in (*folders, *files))
        yield from filter(os.path.islink, (match, *below))


def _repository() -> Iterator[str]:
    """A linked work tree or a submodule keeps its history in another folder."""
    with suppress(GateError):
        yield from os.fsdecode(git("rev-parse", "--show-toplevel", "--git-common-dir")).splitlines()


def _before_wildcard(path: str) -> str:
    return path if os.path.exists(path) else glob_base(path)


def _folders(path: str) -> Iterator[Path]:
    """The nearest folder that exists, since one that an engine makes belongs to root; and where its links lead."""
    for spelling in (Path(os.path.abspath(path)), Path(os.path.realpath(path))):
        yield next(filter(Path.is_dir, (spelling, *spelling.parents)), spelling)


def _outermost(folders: Iterable[Path]) -> set[Path]:
    unique = set(folders)
    return {folder for folder in unique if unique.isdisjoint(folder.parents)}


def _mount(folder: Path, is_read_only: bool) -> str:
    target = container_path(str(folder))
    if target.startswith("//"):
        raise GateError(f"the container cannot reach the network share {folder}; copy the files to a local drive")
    if any(PurePosixPath(own).is_relative_to(target) for own in _IMAGE_FOLDERS):
        raise GateError(f"mounting {folder} would hide the image's own files; keep yours in a folder below it")
    fields = ["type=bind", f"source={folder}", f"target={target}", *(["readonly"] if is_read_only else [])]
    return "--mount=" + ",".join(map(_csv_field, fields))


def _csv_field(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if {",", '"'} & set(text) else text
