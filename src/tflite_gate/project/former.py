"""How an old version of a model was fed and read. With today's class names or preprocessing it could score anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tflite_gate.project.commit import Commit, checked_out
from tflite_gate.project.dependencies import UserModules
from tflite_gate.project.job import Job, OldVersion
from tflite_gate.project.settings import Settings

# The keys that belong to the model, as opposed to the dataset or to the limits.
_MODEL_KEYS = ("class_names", "preprocess", "image", "audio", "input_values", "input_shapes", "detection")
_METRIC_KEYS = ("output", "scores", "threshold", "window", "blank")


@contextmanager
def former_settings(job: Job, version: OldVersion) -> Iterator[Settings]:
    """Gives today's settings with the model's own keys as they were, and copies of their files that have changed."""
    if version.commit is None or version.settings is None:
        yield job.settings
        return
    settings, commit = _with_former_keys(job.settings, version.settings()), version.commit
    names, function = settings.class_names, settings.preprocess
    has_other_names = isinstance(names, str) and _have_changed(commit, [names])
    has_other_code = function and (
        function != job.settings.preprocess or _have_changed(commit, UserModules(function, job.tree).files)
    )
    if not (has_other_names or has_other_code):
        yield settings
        return
    with checked_out(commit) as tree:
        if has_other_names and isinstance(names, str):
            settings = settings.replace(class_names=tree.locate(names))
            tree.fetch([tree.locate(names)])
        if has_other_code and function:
            settings = settings.replace(preprocess=(former := function.replace(root=tree.locate(function.root))))
            tree.fetch(UserModules(former, tree).files)
        yield settings


def _with_former_keys(now: Settings, old: Settings) -> Settings:
    # A model that had no samples had no need to say how they are read.
    keys = {key: getattr(old, key) for key in (_MODEL_KEYS if old.dataset or old.inputs else ())}
    settings = now.replace(**keys).replace(class_names=old.class_names or now.class_names)
    metrics = {
        name: it.replace(**{key: getattr(old.metrics[name], key) for key in _METRIC_KEYS})
        if name in old.metrics
        else it
        for name, it in now.metrics.items()
    }
    has_same_labels = old.dataset and old.labels.replace(offset=0) == now.labels.replace(offset=0)
    labels = old.labels if has_same_labels else now.labels
    return settings.replace(metrics=metrics, labels=labels, audio=settings.audio.replace(noise=now.audio.noise))


def _have_changed(commit: Commit, paths: Iterable[str]) -> bool:
    """Git may have checked a file out with CR LF. Of a file that it does not track, only today's version is known."""
    for path in filter(commit.has, paths):
        now = Path(path).read_bytes() if Path(path).is_file() else b""
        if (commit.read(path) or b"").splitlines() != now.splitlines():
            return True
    return False
