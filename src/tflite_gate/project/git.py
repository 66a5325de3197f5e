"""Running Git: finding commits in clones that hold part of the history, and the files behind LFS pointers."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tflite_gate.core.errors import GateError
from tflite_gate.model.faults import is_lfs_pointer

# The modes of the entries of a tree that are no plain files.
LINK, SUBMODULE = "120000", "160000"
WHOLE_HISTORY = "Clone the whole history: `fetch-depth: 0` on GitHub, `GIT_DEPTH: 0` on GitLab."

_FIRST_DEPTH = 50
_DEEPER = ("--deepen=50", "--deepen=1000", "--unshallow")
_NAME_AND_STEPS = re.compile(r"(.*?)([~^].*)?", re.DOTALL)
_FULL_HASH = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")

POINTER_BYTES = 1024

_FIELDS = re.compile(rb"oid sha256:([0-9a-f]{64})\s+size (\d+)")


def git(*arguments: str, cwd: str = os.curdir, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=cwd, input=stdin, env={**os.environ, **(env or {})}, capture_output=True
        )
    except OSError as error:
        raise GateError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        raise GateError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def split_paths(output: bytes) -> list[str]:
    """The paths that a command printed under `-z`."""
    return [os.fsdecode(path) for path in output.split(b"\0") if path]


def join_paths(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def repository_root(folder: str = os.curdir) -> str:
    return os.path.realpath(_ask("rev-parse", "--show-toplevel", root=folder))


def local_commit(revision: str, root: str) -> str | None:
    """A branch that this clone has only as a remote's counts too, as CI checks out no other."""
    for prefix in ("", *(f"refs/remotes/{remote}/" for remote in _remotes(root))):
        with suppress(GateError):
            return _ask("rev-parse", "--verify", "--end-of-options", f"{prefix}{revision}^{{commit}}", root=root)
    return None


def find_commit(revision: str, root: str) -> str:
    """Fetches what the clone lacks. Raises GateError if the remote has no such commit either."""
    if commit := local_commit(revision, root):
        return commit
    match = _NAME_AND_STEPS.fullmatch(revision)
    assert match
    name, steps = match[1], match[2] or ""
    try:
        start = local_commit(name, root) or _fetch_name(name, root)
        for _ in _ever_deeper(root, start):
            if commit := local_commit(start + steps, root):
                return commit
    except GateError as error:
        raise GateError(f"'{revision}' names no commit in this clone, and {error}") from None
    raise GateError(f"'{revision}' names no commit")


def merge_base(commit: str, root: str) -> str:
    """Returns the merge base of HEAD and `commit`, and deepens a shallow clone to find it. Raises GateError."""
    for _ in _ever_deeper(root, commit, "HEAD"):
        with suppress(GateError):
            return _ask("merge-base", commit, "HEAD", root=root)
    raise GateError("the two share no history")


def _fetch_name(name: str, root: str) -> str:
    remotes = _remotes(root)
    remote = next((it for it in remotes if name.removeprefix("refs/remotes/").startswith(f"{it}/")), _remote(root))
    name = name.removeprefix("refs/remotes/").removeprefix(f"{remote}/")
    try:
        # What is no plain name would be read as a refspec, and those write to branches.
        git("check-ref-format", f"refs/heads/{name}", cwd=root)
    except GateError:
        raise GateError("is no name that could be fetched") from None
    depth = [f"--depth={_FIRST_DEPTH}"] if _is_shallow(root) else []
    branch, tag = name.removeprefix("refs/heads/"), f"refs/tags/{name.removeprefix('refs/tags/')}"
    as_branch, as_tag = f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}", f"{tag}:{tag}"
    named = [] if _FULL_HASH.fullmatch(name) else [[as_branch], [as_tag]]
    _fetch(root, remote, depth, *named, [name.lstrip("+")])
    return _ask("rev-parse", "--verify", "FETCH_HEAD^{commit}", root=root)


def _ever_deeper(root: str, *tips: str) -> Iterator[None]:
    """Yields with the history as it is, and again after each fetch of more."""
    yield
    for option in _DEEPER:
        if not _is_shallow(root):
            return
        # The commits at the cut came from the remote, which HEAD may not have. Old servers give only branches.
        cut = _ask("rev-list", "--max-parents=0", *tips, "--", root=root).split()
        _fetch(root, _remote(root), [option], cut, [])
        yield


def _fetch(root: str, remote: str, options: list[str], *alternatives: list[str]) -> None:
    command = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *options, "--", remote)
    for wanted in alternatives:
        try:
            git(*command, *wanted, cwd=root, env={"GIT_TERMINAL_PROMPT": "0"})
            return
        except GateError as error:
            reason = _CREDENTIALS.sub("", str(error).splitlines()[0])
    raise GateError(reason)


def _remotes(root: str) -> list[str]:
    return sorted(_ask("remote", root=root).split(), key=lambda remote: remote != "origin")


def _remote(root: str) -> str:
    if remotes := _remotes(root):
        return remotes[0]
    raise GateError("there is no remote to fetch from")


def _is_shallow(root: str) -> bool:
    return _ask("rev-parse", "--is-shallow-repository", root=root) == "true"


def _ask(*arguments: str, root: str) -> str:
    return os.fsdecode(git(*arguments, cwd=root)).rstrip("\r\n")


def read_pointer(content: bytes) -> tuple[str, int] | None:
    """The SHA-256 and the size of the real file; None if this is no pointer."""
    match = _FIELDS.search(content[:POINTER_BYTES]) if is_lfs_pointer(content) else None
    return (match[1].decode(), int(match[2])) if match else None


def resolve_pointer(content: bytes, name: str, root: str) -> bytes:
    """Returns an LFS pointer's content, and other bytes unchanged. An object in the clone needs no git-lfs."""
    if not (pointer := read_pointer(content)):
        return content
    digest, size = pointer
    store = os.fsdecode(git("rev-parse", "--git-common-dir", cwd=root)).strip()
    with suppress(OSError):
        if len(real := Path(root, store, "lfs", "objects", digest[:2], digest[2:4], digest).read_bytes()) == size:
            return real
    problem = f"{name} is in Git LFS, and its content could not be fetched"
    try:
        environment = {"GIT_LFS_SKIP_SMUDGE": "0", "GIT_TERMINAL_PROMPT": "0"}
        real = git("lfs", "smudge", "--", name, cwd=root, stdin=content, env=environment)
    except GateError:
        # Its own message may hold a signed URL.
        raise GateError(f"{problem}; install git-lfs, and see what `git lfs fetch --all` says") from None
    if len(real) != size:
        raise GateError(f"{problem}; look at `lfs.fetchinclude` and `lfs.fetchexclude` in the Git config")
    return real
