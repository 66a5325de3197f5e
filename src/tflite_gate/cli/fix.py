from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tflite_gate import gate
from tflite_gate.cli.options import (
    add_artifacts_option,
    add_common_options,
    add_inputs_option,
    add_target_option,
    deliver_run,
    request_from,
)
from tflite_gate.core.errors import GateError, need_numpy
from tflite_gate.core.files import replace_files
from tflite_gate.core.paths import display_path
from tflite_gate.core.report import Report
from tflite_gate.model.faults import has_identifier
from tflite_gate.model.files import StoredModel, is_bundle, is_c_source, is_tflite, required_models, stored_models
from tflite_gate.model.reader import parse
from tflite_gate.project.job import Job
from tflite_gate.project.selection import Request, Selection
from tflite_gate.rewrite import firmware
from tflite_gate.rewrite.containers import Replacements, bundle_with, headers_with, source_with


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "If errors remain or the proof fails, nothing is written and the exit code is 1."
    parser.add_argument("paths", nargs=1, metavar="MODEL", help="a .tflite file, a bundle or a C array")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("-o", "--output", metavar="FILE", help="for the repaired model; it cannot be MODEL")
    where.add_argument("--in-place", action="store_true", help="replace MODEL itself")
    add_target_option(parser)
    parser.add_argument(
        "--unsafe",
        action="store_true",
        help="also make repairs that change numbers, or the types of inputs and outputs",
    )
    parser.add_argument("--shrink", action="store_true", help="take less flash and arena, for the very same outputs")
    parser.add_argument("--quantize", choices=["int8"], help="calibrate a float model on the samples")
    add_inputs_option(parser)
    add_artifacts_option(parser)
    add_common_options(parser)


def run(arguments: Namespace) -> int:
    return deliver_run(lambda: _fix(arguments), arguments)


def _fix(arguments: Namespace) -> Report:
    need_numpy("repairing a model")
    (path,) = arguments.paths
    output = path if arguments.in_place else arguments.output
    _check_paths(path, output, arguments.in_place)
    request = request_from(arguments)
    selection = _select(request, path)
    (job,) = selection.jobs
    request.options.output = job.name if arguments.in_place else output
    report, repaired = gate.judge(selection, gate.FIX), request.options.repaired
    if report.status != "pass" or (arguments.in_place and not repaired):
        return report.replace(written=[])
    files = {output: _content(job, repaired, output)}
    if arguments.in_place and job.stored.array:
        files |= {display_path(it): new for it, new in headers_with(Path(path).read_bytes(), path, repaired).items()}
    try:
        replace_files(files)
    except OSError as error:
        raise GateError(f"cannot write {error.filename}: {error.strerror}") from None
    return report.replace(written=list(files))


def _check_paths(path: str, output: str, is_in_place: bool) -> None:
    if os.path.isdir(path) or path.endswith((".yaml", ".yml")):
        raise GateError(f"fix repairs one file at a time, and {path} is a folder or a config")
    if not os.path.basename(output) or (os.path.exists(output) and not os.path.isfile(output)):
        raise GateError(f"cannot write {output}: it is not a file")
    models = required_models(path)
    if not is_in_place and os.path.exists(output) and os.path.samefile(path, output):
        raise GateError(f"{output} is the model itself; to replace it, give --in-place instead of -o")
    if is_bundle(output) and not is_bundle(path):
        raise GateError(f"{output} is a name for a bundle, and {path} is none")
    if os.path.exists(output) and os.path.getsize(output) and _would_lose_content(output, models):
        raise GateError(f"{output} holds something other than this model, which would be lost; name another file")
    if is_bundle(path) and models[0].member and not is_bundle(output):
        raise GateError(f"{path} is a bundle, so the output must end in .task too")
    if is_c_source(path) and len(models) > 1 and is_tflite(output):
        raise GateError(f"{path} holds {len(models)} models, so the output must be a C source too")


def _would_lose_content(output: str, models: list[StoredModel]) -> bool:
    """A model file may be replaced, and so may a source or a bundle whose models have the names of the new ones."""
    held = stored_models(output)
    if not held or not all(it.member or it.array or has_identifier(it.data) or is_tflite(output) for it in held):
        return True
    names = [it.name for it in models] if models[0].name else [_array_name(models[0].path or "")]
    return held[0].name is not None and [it.name for it in held] != names


def _array_name(path: str) -> str:
    return firmware.identifier(os.path.basename(path))


def _select(request: Request, path: str) -> Selection:
    """Leaves out the models that only rest on this one, such as the C array that was made from it."""
    selection = gate.select(request)
    jobs = [job for job in selection.jobs if os.path.abspath(job.path) == os.path.abspath(path)]
    if len(jobs) != 1:
        cause = "several configs list it; name one with --config" if jobs else "the config's `exclude` leaves it out"
        raise GateError(f"cannot repair {path}: {cause}")
    selection.jobs = jobs
    return selection


def _content(job: Job, repaired: Replacements, output: str) -> bytes:
    """Returns the model in the form that the output's name asks for, or else in the input's."""
    stored, content = job.stored, Path(job.path).read_bytes()
    if stored.array and not is_tflite(output):
        return source_with(content, job.path, repaired) if repaired else content
    if stored.member:
        return bundle_with(content, repaired) if repaired else content
    data = repaired.get(None) or bytes(stored.data)
    if not is_c_source(output):
        return data
    exports = [firmware.Export(_array_name(job.path), parse(data), [], job)]
    return (
        firmware.header_only(exports) if firmware.is_header(output) else firmware.array_source(exports, None)
    ).encode()
