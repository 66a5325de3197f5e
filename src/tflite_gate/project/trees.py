"""The files of a commit, read without checking it out."""

from __future__ import annotations

import os
import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from tflite_gate.model.c.sniff import decode, may_hold_model
from tflite_gate.model.files import StoredModel, is_c_source, stored_models
from tflite_gate.project.git import git, join_paths, resolve_pointer, split_paths

_LINK, _SUBMODULE = "120000", "160000"
_MOST_LINKS = 40
_INCLUDE = re.compile(rb'#\s*include\s*"([^"\n]+)"')


class Commit:
    """Paths may be absolute or from the current folder. Names are Git's: from the root, with forward slashes."""

    def __init__(self, commit: str, root: str) -> None:
        self.id = commit
        self.root = root

    @cached_property
    def modes(self) -> dict[str, str]:
        """Every name, with its file mode."""
        lines = split_paths(git("ls-tree", "-r", "-z", self.id, cwd=self.root))
        return {line.partition("\t")[2]: line[:6] for line in lines}

    def name_of(self, path: str) -> str:
        """Only links above the root are followed: those within it may have led elsewhere in this commit."""
        path = os.path.abspath(path)
        if path.startswith(os.path.join(self.root, "")):
            return Path(path).relative_to(self.root).as_posix()
        top = next((it for it in reversed((Path(path), *Path(path).parents)) if str(it.resolve()) == self.root), None)
        try:
            return Path(os.path.relpath(path if top else os.path.realpath(path), top or self.root)).as_posix()
        except ValueError:  # on another drive
            return f"../{path}"

    def has(self, path: str) -> bool:
        return self._file(self.name_of(path)) is not None

    def read(self, path: str) -> bytes | None:
        """None if there is no such file. An LFS pointer becomes its content, or raises GateError."""
        return self._read(self.name_of(path))

    def models(self, path: str) -> list[StoredModel]:
        """Those in a .tflite file or a C source; none if there is no such file."""
        name = self.name_of(path)
        if not is_c_source(name):
            content = self._read(name)
            return [] if content is None else [StoredModel(memoryview(content))]
        if not may_hold_model(decode(self._read(name) or b"")):
            return []
        with tempfile.TemporaryDirectory(prefix="tflite-gate-") as folder:
            self._write_source(name, folder)
            return stored_models(copy) if os.path.isfile(copy := os.path.join(folder, name)) else []

    def _write_source(self, name: str, folder: str) -> None:
        """With the files that it includes, which may hold the array's values."""
        copy = Path(folder, name)
        if copy.exists() or (content := self._read(name)) is None:
            return
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
        for included in included_files(name, content):
            self._write_source(included, folder)

    def _read(self, name: str) -> bytes | None:
        file = self._file(name)
        return None if file is None else resolve_pointer(self._blob(file), file, self.root)

    def _file(self, name: str) -> str | None:
        """The name after following links."""
        for _ in range(_MOST_LINKS):
            parts = name.split("/")
            prefixes = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
            if not (link := next((it for it in prefixes if self.modes.get(it) == _LINK), None)):
                return name if self.modes.get(name, _SUBMODULE) != _SUBMODULE else None
            target = posixpath.join(posixpath.dirname(link), os.fsdecode(self._blob(link)))
            name = posixpath.normpath(target + name[len(link) :])
        return None

    def _blob(self, name: str) -> bytes:
        return git("cat-file", "blob", f"{self.id}:{name}", cwd=self.root)


def included_files(name: str, source: bytes) -> list[str]:
    """Git's names for what the source of this name includes."""
    return [posixpath.normpath(posixpath.join(posixpath.dirname(name), it)) for it in included_names(source)]


def included_names(source: bytes) -> list[str]:
    """What a C source includes in quotes."""
    return [os.fsdecode(name) for name in _INCLUDE.findall(source)]


class Export:
    """`paths` are all that the index holds: from the root, with forward slashes."""

    def __init__(self, repository: str, folder: str, environment: dict[str, str]) -> None:
        self._repository = repository
        self._folder = Path(folder)
        self._environment = {**environment, "GIT_LFS_SKIP_SMUDGE": "0"}
        self.paths = split_paths(self._git("ls-files", "-z"))
        self._unwritten = set(self.paths)
        # This marks the top of the project, as in the repository itself.
        os.makedirs(self._folder / ".git")

    def write(self, paths: Iterable[str]) -> None:
        """With what their links lead to, and what their C sources include."""
        links: list[str] = []
        wanted = set(paths)
        while new := wanted & self._unwritten:
            self._git("checkout-index", "-z", "--stdin", f"--prefix={self._folder}/", stdin=join_paths(new))
            self._unwritten -= new
            links += (path for path in new if (self._folder / path).is_symlink())
            # A link can lead further once the links on its way are there.
            wanted = {path for link in links for path in self._behind(link)}
            wanted.update(path for source in new if is_c_source(source) for path in self._included_by(source))

    def _behind(self, link: str) -> list[str]:
        copy = self._folder / link
        target = Path(os.path.realpath(copy))
        if not target.is_relative_to(self._folder):
            copy.unlink()
            copy.symlink_to(os.path.realpath(os.path.join(self._repository, link)))
            return []
        name = f"{target.relative_to(self._folder).as_posix()}/"
        return [path for path in self._unwritten if name.startswith(f"{path}/") or path.startswith(name)]

    def _included_by(self, source: str) -> Iterator[str]:
        if self._unwritten and (copy := self._folder / source).is_file():
            yield from included_files(source, copy.read_bytes())

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git(*arguments, cwd=self._repository, stdin=stdin, env=self._environment)
