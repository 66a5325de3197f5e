"""New goldens, as a commit on the branch that changed the model, or as a patch."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from tflite_gate.ci.context import Context, git_login, with_user
from tflite_gate.core.errors import GateError
from tflite_gate.core.files import write_output
from tflite_gate.project.git import git, join_paths, repository_root, split_paths

_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "tflite-gate"), ("EMAIL", "tflite-gate@noreply.invalid"))
}
_WITHOUT_LFS = ("-c", "filter.lfs.process=", "-c", "filter.lfs.clean=", "-c", "filter.lfs.required=false")


def propose(folders: Iterable[str], message: str, patch: Path, context: Context, token: str | None) -> str:
    """Offers what changed in `folders`, and says how. The patch comes first, so a failed push loses nothing."""
    root = repository_root()
    patch.unlink(missing_ok=True)
    tree = _tree_with([it for it in folders if os.path.isdir(it) or git("ls-files", "--", it)], root)
    changed = split_paths(git("diff-tree", "-r", "-z", "--name-only", "HEAD", tree, cwd=root))
    if not changed:
        return "The goldens are up to date, so there is nothing to propose."
    # The patch holds the files themselves: nobody could fetch what an LFS pointer in it names.
    plain_tree = _tree_with(changed, root, *_WITHOUT_LFS)
    write_output(
        str(patch), f"{message}\n".encode() + git("diff-tree", "--patch", "--binary", "HEAD", plain_tree, cwd=root)
    )
    by_hand = f"Download {patch.name} from this job's artifacts, run `git apply {patch.name}`, and commit."
    url = with_user(context.repository_url)
    try:
        refusal = _refusal(context, token)
        if refusal is None:
            login = git_login(context.repository_url, token or "", is_only_login=True)
            refusal = _server_refusal(context, url, login)
        if refusal:
            return f"Nothing was pushed, because {refusal}. {by_hand}"
        commit = git("commit-tree", "-p", "HEAD", tree, stdin=message.encode(), env=_AUTHOR).decode().strip()
        if tree != plain_tree:
            git("lfs", "push", url, commit, env=login)
        git("push", "--no-verify", url, f"{commit}:refs/heads/{context.branch}", env=login)
    except GateError as error:
        raise GateError(f"the goldens were not pushed: {error}. {by_hand}") from None
    return f"Pushed the new goldens as {commit[:12]}. Pull before you push again."


def _tree_with(paths: list[str], root: str, *options: str) -> str:
    """HEAD's tree with these paths as they are now. The repository's own index is left alone."""
    with tempfile.TemporaryDirectory(prefix="tflite-gate-") as folder:
        variables = {"GIT_INDEX_FILE": os.path.join(folder, "index"), "GIT_LITERAL_PATHSPECS": "1"}
        git("read-tree", "HEAD", cwd=root, env=variables)
        if paths:
            # Forced, since a rule such as `*.npz` in .gitignore would leave half a golden.
            add = ("add", "--all", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
            git(*options, *add, cwd=root, stdin=join_paths(paths), env=variables)
        return git("write-tree", cwd=root, env=variables).decode().strip()


def _refusal(context: Context, token: str | None) -> str | None:
    if context.is_fork:
        return "the branch is in a fork"
    if not context.branch:
        return "the pipeline is not for a branch"
    if context.branch == context.default_branch:
        return "this is the default branch"
    return None if token else "the job has no push token"


def _server_refusal(context: Context, url: str, login: Mapping[str, str]) -> str | None:
    """Asks the server about its default branch and ours, and returns the reason not to push, if any."""
    ref = f"refs/heads/{context.branch}"
    lines = git("ls-remote", "--symref", url, "HEAD", ref, env=login).decode().splitlines()
    if f"ref: {ref}\tHEAD" in lines:
        return "this is the default branch"
    if not context.default_branch and not any(line.startswith("ref: ") for line in lines):
        return "neither the pipeline nor the server names the default branch"
    if f"{git('rev-parse', 'HEAD').decode().strip()}\t{ref}" not in lines:
        raise GateError("the branch has moved since this pipeline began; run the job on its newest commit")
    return None
