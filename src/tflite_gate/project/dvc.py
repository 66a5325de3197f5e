"""Files that DVC keeps out of Git. In their place Git holds records of their hashes: .dvc files and dvc.lock."""

from __future__ import annotations

import os

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import display_path, git_name, is_within, path_and_parents, work_tree_path
from tflite_gate.core.records import Record
from tflite_gate.model.files import is_tflite
from tflite_gate.project.config import find_root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from tflite_gate.project.tree import Tree


NOT_PULLED = "DVC tracks this file, but it is not here; run `dvc pull`"
PIPELINE = "dvc.yaml"

_SUFFIX, _LOCK = ".dvc", "dvc.lock"
_FOLDER_MARK = ".dir"
_MD5_DIGITS = 32


def is_record(path: str) -> bool:
    return os.path.basename(path) == _LOCK or os.path.splitext(path)[1] == _SUFFIX


def namesake(path: str) -> str:
    """Returns the file that a .dvc file is named for, and any other path as it is."""
    return path.removesuffix(_SUFFIX)


def record_named_for(path: str) -> str:
    return path + _SUFFIX


class Output(Record):
    """A file or folder that DVC tracks. `md5` is None if the record has none, as for a file with a cloud's version."""

    path: str
    record: str
    md5: str | None = None

    @property
    def is_folder(self) -> bool:
        return self.md5.endswith(_FOLDER_MARK) if self.md5 else os.path.isdir(work_tree_path(self.path))

    def hashes(self) -> dict[str, str | None]:
        """Returns each file with its hash. A folder's files are known only once DVC's cache has their list."""
        if not self.is_folder:
            return {self.path: self.md5}
        import json

        try:
            listed = json.loads(_read(self._cached(self.md5)) or b"[]")
            return {os.path.normpath(os.path.join(self.path, it["relpath"])): it.get("md5") for it in listed}
        except (KeyError, RecursionError, TypeError, ValueError):
            raise GateError(f"DVC's cache of {display_path(self.path)} is damaged; run `dvc pull --force`") from None

    def files_in(self, tree: Tree) -> dict[str, str | None]:
        """Returns each file, with the reason why the tree lacks it, if it does."""
        present = tree.glob(self.path, "**/*") if self.is_folder else []
        return {path: None if tree.is_file(path) else NOT_PULLED for path in (*present, *self.hashes())}

    def local_copy(self, path: str, md5: str | None) -> str | None:
        """Returns a file of this machine that holds the recorded version of one of the output's files."""
        if os.path.isfile(cached := self._cached(md5)):
            return cached
        own = work_tree_path(path)
        return own if os.path.isfile(own) and md5 in (None, _md5_of(own)) else None

    def _cached(self, md5: str | None) -> str:
        if not md5:
            return ""
        if not hasattr(self, "_cache"):
            self._cache = _cache_folder(self.record)
        new, old = (os.path.join(self._cache, *layout, md5[:2], md5[2:]) for layout in (("files", "md5"), ()))
        return old if os.path.isfile(old) else new  # DVC 2 has the old layout


class Records:
    """The records of one version of the repository. `read` returns a file's content, or None if there is none."""

    def __init__(self, read: Callable[[str], bytes | None] | None = None) -> None:
        self._read = read or _read
        self._outputs: dict[str, list[Output]] = {}
        self._hashes: dict[str, dict[str, str | None]] = {}
        self._fetched: dict[str, bytes | None] = {}

    def among(self, files: Iterable[str]) -> list[Output]:
        """Returns the outputs of those files that are records."""
        return [output for path in files if is_record(path) for output in self._outputs_of(os.path.abspath(path))]

    def holding(self, path: str) -> Output | None:
        """Returns the output that is this file, or a folder around it."""
        path = os.path.abspath(path)
        root = find_root(os.path.dirname(path))
        places = (it for it in path_and_parents(path) if is_within(it, root) and it != root)
        records = (it for place in places for it in (record_named_for(place), f"{os.path.dirname(place)}/{_LOCK}"))
        return next((output for output in self.among(records) if is_within(path, output.path)), None)

    def matches(self, path: str) -> bool | None:
        """Tells whether a file is the recorded version. Returns None if no record says."""
        if not (output := self.holding(path)) or not os.path.isfile(path):
            return None
        if output.path not in self._hashes:
            self._hashes[output.path] = output.hashes()
        md5 = self._hashes[output.path].get(os.path.abspath(path))
        return md5 == _md5_of(path) if md5 else None

    def content(self, output: Output, path: str, commit: str) -> bytes | None:
        """Returns a file of an output as `commit`, whose records these are, holds it. Raises GateError.

        Returns None if the output is a folder without that file.
        """
        if (path := os.path.abspath(path)) not in self._fetched:
            if self.matches(path):
                return _read(path)
            hashes = output.hashes()
            self._fetched[path] = None if hashes and path not in hashes else _fetch(output, path, commit)
        return self._fetched[path]

    def _outputs_of(self, record: str) -> list[Output]:
        if record not in self._outputs:
            self._outputs[record] = [] if self._read(record) is None else list(self._parse(record))
        return self._outputs[record]

    def _parse(self, record: str) -> Iterator[Output]:
        folder = os.path.dirname(record)
        try:
            for wdir, out in self._outs(record):
                md5 = str(out.get("md5"))
                is_hash = len(md5.removesuffix(_FOLDER_MARK)) == _MD5_DIGITS and md5[:_MD5_DIGITS].isalnum()
                # A folder that the pipeline works out from its variables is not known, and a URL is no file.
                if "${" not in (name := os.path.join(wdir, out["path"])) and "://" not in name:
                    yield Output(os.path.normpath(os.path.join(folder, name)), record, md5 if is_hash else None)
        except (AttributeError, KeyError, TypeError, ValueError):
            if namesake(record) == record:
                raise GateError(f"{display_path(record)} or its {PIPELINE} is damaged; see `dvc status`") from None
            yield Output(namesake(record), record)  # a damaged .dvc file still says which file to check

    def _outs(self, record: str) -> list[tuple[str, Any]]:
        """Returns each output's entry, with the folder that its path starts from."""
        content = self._load(record)
        if os.path.basename(record) != _LOCK:
            return [(content.get("wdir", ""), out) for out in content["outs"]]
        plans = self._load(os.path.join(os.path.dirname(record), PIPELINE)).get("stages", {})
        stages = content.get("stages", {}).items()
        return [(_plan(plans, name).get("wdir", ""), out) for name, stage in stages for out in stage.get("outs", ())]

    def _load(self, path: str) -> Any:
        from tflite_gate.project.document import load_plain

        return load_plain(self._read(path) or b"{}")


def tracked_models(files: Iterable[str], tree: Tree) -> dict[str, str | None]:
    """Returns the models that the records among these files track, each with the reason why it is absent, if it is."""
    outputs = Records().among(files)
    return {path: absence for it in outputs for path, absence in it.files_in(tree).items() if is_tflite(path)}


def may_hold(path: str) -> bool:
    """Tells whether a file that is not here may be one that DVC has not pulled."""
    output = Records().holding(path)
    return output is not None and os.path.abspath(path) in (output.hashes() or [os.path.abspath(path)])


def _fetch(output: Output, path: str, commit: str) -> bytes | None:
    import json
    from tempfile import TemporaryDirectory

    root = _root_of(output.record)
    with TemporaryDirectory(prefix="tflite-gate-") as folder:
        try:
            _dvc(
                root,
                "get",
                "--rev",
                commit,
                "--out",
                copy := os.path.join(folder, "old"),
                "--",
                ".",
                git_name(path, root),
            )
        except GateError:
            # DVC fails alike for a file that it cannot fetch and for one that the folder did not hold.
            command = ("list", "--recursive", "--json", "--rev", commit, "--", ".", git_name(output.path, root))
            names = [it["path"] for it in json.loads(_dvc(root, *command))] if output.is_folder else []
            if not names or git_name(path, output.path) in names:
                raise
        return _read(copy)


def _md5_of(path: str) -> str:
    from hashlib import md5

    from tflite_gate.core.files import map_file

    return md5(map_file(path), usedforsecurity=False).hexdigest()


def _plan(plans: Any, stage: str) -> Any:
    """Returns a stage as dvc.yaml has it. One that `foreach` or `matrix` makes is locked as NAME@ITEM."""
    plan = plans.get(stage.partition("@")[0], {})
    return plan.get("do", plan)


def _root_of(record: str) -> str:
    folder = os.path.dirname(work_tree_path(record))
    return next((it for it in path_and_parents(folder) if os.path.isdir(os.path.join(it, _SUFFIX))), find_root(folder))


def _cache_folder(record: str) -> str:
    """DVC takes half a second to start, so it is asked only if the cache is not in its usual place."""
    root = _root_of(record)
    usual = os.path.join(root, _SUFFIX, "cache")
    try:
        return usual if os.path.isdir(usual) else os.path.join(root, _dvc(root, "cache", "dir").strip())
    except GateError:
        return usual


def _dvc(root: str, *arguments: str) -> str:
    import subprocess

    environment = {**os.environ, "DVC_NO_ANALYTICS": "1"}
    try:
        done = subprocess.run(["dvc", *arguments], cwd=root, env=environment, input=b"", capture_output=True)
    except OSError:
        raise GateError("DVC keeps that version, and `dvc` is not installed") from None
    if done.returncode:
        # Its own message may hold a signed URL.
        raise GateError("DVC keeps that version, and could not fetch it; see what `dvc fetch --all-commits` says")
    return os.fsdecode(done.stdout)


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None
