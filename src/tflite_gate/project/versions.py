"""What the two arguments of `diff` name: files, Git revisions, or files at revisions."""

from __future__ import annotations

import os

from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import relative_path
from tflite_gate.core.records import Record
from tflite_gate.model.files import StoredModel, is_c_source, stored_models
from tflite_gate.project.discovery import may_be_model
from tflite_gate.project.git import (
    POINTER_BYTES,
    find_commit,
    git,
    read_pointer,
    repository_root,
    resolve_pointer,
    split_paths,
)
from tflite_gate.project.trees import Commit


class Side(Record):
    """With no `commit` it is the work tree, and with no `path` all of it.

    `label` is what reports call it, and `copy` is a file to read in place of `path`.
    """

    label: str
    path: str | None = None
    commit: Commit | None = None
    copy: str | None = None

    def at(self, path: str) -> Side:
        return Side(f"{self.label}:{self.commit.name_of(path)}" if self.commit else path, path, self.commit)

    def exists(self) -> bool:
        return self.path is not None and (self.commit.has(self.path) if self.commit else os.path.exists(self.path))

    def models(self) -> list[StoredModel]:
        assert self.path
        if self.commit:
            return self.commit.models(self.path)
        found = stored_models(self.copy or self.path)
        if found and read_pointer(head := bytes(found[0].data[:POINTER_BYTES])) and not is_c_source(self.path):
            return [StoredModel(memoryview(resolve_pointer(head, self.label, os.curdir)))]
        return found


# A model that was added has no old side, and one that was removed no new one.
Pair = tuple[Side | None, Side | None]


def parse_side(text: str) -> Side:
    """A file that exists wins over a revision of the same name."""
    if os.path.isdir(text) and not os.path.samefile(text, os.curdir):
        try:
            return _revision(text)
        except GateError:
            raise GateError(f"{text} is a folder; name a model or a revision") from None
    if os.path.exists(text):
        return Side(text, None if os.path.isdir(text) else text)
    revision, colon, name = text.partition(":")
    if os.path.splitdrive(text)[0] or not revision or (not colon and may_be_model(text)):
        raise GateError(f"there is no file {text}")
    try:
        side = _revision(revision)
    except GateError as error:
        raise GateError(f"there is no file {text}; as a revision: {error}") from None
    if not name or not side.commit:
        return side
    # As in Git, a path starts at the root unless it starts with a dot.
    return side.at(relative_path(name if name.startswith(("./", "../")) else os.path.join(side.commit.root, name)))


def pair_sides(old: Side, new: Side) -> list[Pair]:
    """A side with no path takes the other's. If neither has one, there is a pair for each file that differs."""
    if not (path := old.path or new.path):
        return _changed_files(old, new)
    old, new = (side if side.path else side.at(path) for side in (old, new))
    for side in (old, new):
        if not side.exists():
            raise GateError(f"there is no file {side.label}")
    return [(old, new)]


def _revision(revision: str) -> Side:
    root = repository_root()
    return Side(revision, None, Commit(find_commit(revision, root), root))


def _changed_files(old: Side, new: Side) -> list[Pair]:
    if not old.commit:
        raise GateError("OLD must be a model or a revision")
    root, commits = old.commit.root, [side.commit.id for side in (old, new) if side.commit]
    fields = split_paths(git("diff", "--name-status", "-z", "--find-renames", *commits, "--", cwd=root))
    if not new.commit:
        for name in split_paths(git("ls-files", "-z", "--others", "--exclude-standard", cwd=root)):
            fields += ["A", name]
    pairs = []
    for letter in (rest := iter(fields)):
        before = relative_path(os.path.join(root, next(rest)))
        after = relative_path(os.path.join(root, next(rest))) if letter[0] == "R" else before
        if may_be_model(after):
            pairs.append((None if letter == "A" else old.at(before), None if letter == "D" else new.at(after)))
    return pairs
