"""Harnesses for the readers that take several files. Their seeds are in samples/.

An input holds each file below a line `-- NAME`, and the reader is given the first.
"""

import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from fuzz.harnesses import dense_model
from support.data import echo
from support.jobs import job_holding
from tflite_gate.checks.accuracy.answers import Answer
from tflite_gate.checks.accuracy.box_labels import find_box_labels
from tflite_gate.checks.accuracy.labels import LabelFile, Sidecars
from tflite_gate.checks.static import check_model
from tflite_gate.core.errors import GateError
from tflite_gate.core.paths import is_within
from tflite_gate.data.case import Misfit, Reading
from tflite_gate.data.class_names import read_names
from tflite_gate.data.files import File
from tflite_gate.data.formats import read_file
from tflite_gate.model.ports import entries
from tflite_gate.project.dvc import tracked_models
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.samples import LabelSettings
from tflite_gate.project.tree import Tree

_SAMPLES = Path(__file__).with_name("samples")
_END_OF_PROJECT = b"====\n"
_NAME = re.compile(rb"^-- (.*)\n", re.MULTILINE)
_ANSWERS = [Answer(name, name, [], None, False) for name in ("a.npy", "b.npy")]
_judged = set()


def samples(kind):
    return (_SAMPLES / f"{kind}.txt").read_bytes().split(_END_OF_PROJECT)


def build_files(content):
    """The reader that the first file's name calls for, and the static rules on the targets that it finds."""
    with _unpacked(content) as (folder, paths):
        job = job_holding(dense_model(), folder, build_files=tuple(paths[:1])).replace(tree=_Fenced(folder.parents[1]))
        if not paths or job.shipment.fault:
            return False
        if (key := repr(job.targets)) not in _judged:  # the rules take longer than any reader
            _judged.add(key)
            list(check_model(job))
        return not job.shipment.idle_files


def _on_files(read):
    """Makes a harness of a function that takes the folder and its files, and returns what it finds there."""

    def harness(content):
        with _unpacked(content) as (folder, paths):
            try:
                return bool(paths and read(folder, paths))
            except (GateError, Misfit):
                return False

    return harness


@_on_files
def dvc(folder, paths):
    (folder / ".dvc/cache").mkdir(parents=True, exist_ok=True)  # or DVC is asked where its cache is
    return tracked_models(paths, _Fenced(folder))


@_on_files
def box_labels(folder, paths):
    files = [File(it.file, str(folder / it.file)) for it in _ANSWERS]
    source = paths[0] if paths[0].endswith(".json") else str(Path(paths[0]).parent)
    return list(find_box_labels(files, Settings(labels=LabelSettings(path=source))).attach(iter(_ANSWERS)))


@_on_files
def class_names(folder, paths):
    return read_names(paths[0], None).names


@_on_files
def labels(folder, paths):
    if (home := Path(paths[0]).parent) != folder:
        return list(Sidecars(str(home), Settings()).attach(iter(_ANSWERS)))
    return list(LabelFile(paths[0], [it.name for it in _ANSWERS], Settings()).attach(iter(_ANSWERS)))


@_on_files
def table(folder, paths):
    echo(path := folder / "model.tflite", x=[1, 2, 2])
    model = job_holding(path.read_bytes()).model
    return list(read_file(File("samples.csv", paths[0]), Reading(entries(model)[0].inputs, Settings(), model)))


class _Fenced(Tree):
    """A fuzzed path may lead anywhere on this machine, so only those below one folder are followed."""

    def __init__(self, top):
        self._top = str(top)

    def fetch(self, sources):
        if not all(is_within(path, self._top) for path in sources):
            raise GateError("a path leads out of the project")

    def glob(self, root, pattern):
        self.fetch([str(Path(root, pattern)) if ".." not in pattern else "/"])
        return super().glob(root, pattern)


@cache
def _known_names():
    return {name for path in _SAMPLES.iterdir() for name in _NAME.findall(path.read_bytes())}


@contextmanager
def _unpacked(content):
    """Writes the files whose names the samples have too. Readers look up to two folders above a project."""
    _, *parts = _NAME.split(content)
    files = {name.decode(): text for name, text in zip(parts[::2], parts[1::2], strict=True) if name in _known_names()}
    with TemporaryDirectory(ignore_cleanup_errors=True) as top:
        folder = Path(top, "work", "project")
        (folder / ".git").mkdir(parents=True)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text)
        yield folder, [str(folder / name) for name in files]
