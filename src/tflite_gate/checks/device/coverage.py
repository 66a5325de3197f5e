"""Which operators the delegate left on the CPU, and whether that is allowed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tflite_gate.checks.device import DELEGATE_FALLBACK
from tflite_gate.checks.trial import Trial
from tflite_gate.core.decoding import list_of, read_record
from tflite_gate.core.errors import GateError, suggestion
from tflite_gate.core.findings import Finding, Location
from tflite_gate.core.measurements import DeviceReport, ExplainedFallback, Fallback
from tflite_gate.core.units import count
from tflite_gate.model.ports import entries
from tflite_gate.model.schema import OPERATORS
from tflite_gate.project.job import Job
from tflite_gate.project.settings.device import device_settings
from tflite_gate.runners.failures import DELEGATE_FAILED
from tflite_gate.runners.runner import NO_DELEGATE, Loaded, Runner, RuntimeFailure
from tflite_gate.targets.operators import customs_of

_NOTHING_TAKEN_FIX = {
    "xnnpack": "XNNPACK has no kernel for these operators and types; use --delegate cpu.",
    "gpu": "Run `tflite-gate check --target android-gpu` for the reason of each operator.",
    "nnapi": "The device has no NNAPI driver, or none for these operators; use xnnpack or gpu.",
}


def check_cpu_operators(job: Job) -> None:
    """Refuses a misspelt name in `cpu_operators`. The list may serve several models, so this one may lack some."""
    known = {*OPERATORS, *(code.name for code in job.model.operator_codes)}
    known.update(*map(customs_of, job.targets))
    for name in device_settings(job.settings).cpu_operators:
        if name not in known and not name.startswith("Flex"):
            raise GateError(
                f"the config's 'cpu_operators' names no operator '{name}'; {suggestion(name, sorted(known))}"
            )


def load_on_device(trial: Trial, report: DeviceReport) -> None:
    """Loads the model, and notes the times and the fallbacks. Raises RuntimeFailure if the delegate took nothing."""
    loaded = trial.load()
    report.load_ms, report.prepare_ms = loaded.load_ms, loaded.prepare_ms
    if trial.runner.delegate != NO_DELEGATE:
        report.fallbacks, report.partitions = what_runs(loaded)
        report.fallback_ops = [fallback.op for fallback in report.fallbacks]
    require_delegation(trial.runner, loaded)
    report.compiled_model = trial.runner.compiled_model


def require_delegation(runner: Runner, loaded: Loaded) -> None:
    """A delegate that took nothing would give the CPU's outputs and times under its own name."""
    fallbacks, partitions = what_runs(loaded)
    if runner.delegate != NO_DELEGATE and not partitions:
        message = f"{runner} took none of the model's {count(len(fallbacks), 'operator')}"
        raise RuntimeFailure(DELEGATE_FAILED.finding(message, _NOTHING_TAKEN_FIX[runner.delegate]))


def coverage_findings(
    trial: Trial, fallbacks: Sequence[Fallback], recorded: Sequence[Fallback] | None, partitions: int | None = None
) -> Iterator[Finding]:
    """`recorded` are the fallbacks of the golden, if there is one."""
    settings = device_settings(trial.settings)
    counted = [fallback for fallback in fallbacks if fallback.op not in settings.cpu_operators]
    if trial.runner.delegate != "xnnpack" and counted:
        is_allowed = len(counted) <= settings.allowed_fallbacks
        limit = f"{len(counted):,} counted, {settings.allowed_fallbacks:,} allowed"
        limit += f"; the rest form {count(partitions, 'partition')}" if partitions else ""
        fix = "Replace them or move them out of the model; to accept them, set `cpu_operators` or `allowed_fallbacks`."
        finding = _finding(trial, fallbacks, f" ({limit})", fix)
        yield finding.replace(severity="warning") if is_allowed else finding
    elif recorded is not None and (new := _new_fallbacks(counted, recorded)):
        fix = f"Use operators and types that XNNPACK has. If the change is meant, run `{trial.update_command()}`."
        yield _finding(trial, new, " that the golden's run did not", fix)
    elif fallbacks:
        fix = "Nothing, unless the model is too slow: they run on the built-in kernels."
        yield _finding(trial, fallbacks, "", fix).replace(severity="note")


def parse_fallbacks(document: Any) -> list[Fallback]:
    return list_of(lambda item: read_record(Fallback, item))(document)


def what_runs(loaded: Loaded) -> tuple[list[Fallback], int]:
    """Returns the operators that a call can reach on the CPU, and the number of the delegate's own nodes."""
    model = loaded.model
    nodes = defaultdict(list)
    for subgraph, node in loaded.plan:
        nodes[subgraph].append(node)
    fallbacks, partitions = [], 0
    reached = list(dict.fromkeys(entry.subgraph for entry in entries(model)))
    for subgraph in reached:
        operators = model.subgraphs[subgraph].operators
        partitions += sum(node >= len(operators) for node in nodes[subgraph])
        for operator in (operators[node] for node in sorted(nodes[subgraph]) if node < len(operators)):
            fallbacks.append(Fallback(operator.name, subgraph, operator.index))
            if operator.name != "CALL_ONCE":
                reached += [called for called in dict.fromkeys(operator.subgraphs) if called not in reached]
    return fallbacks, partitions


def _new_fallbacks(fallbacks: Sequence[Fallback], recorded: Sequence[Fallback]) -> list[Fallback]:
    """Indices shift when a model changes, so a fallback is new if there are more of its kind than there were."""
    added = Counter(fallback.op for fallback in fallbacks) - Counter(fallback.op for fallback in recorded)
    return [fallback for fallback in fallbacks if fallback.op in added and fallback not in recorded]


def _finding(trial: Trial, fallbacks: Sequence[Fallback], remark: str, fix: str) -> Finding:
    places = defaultdict(list)
    for it in fallbacks:
        reason = f": {it.reason}" if isinstance(it, ExplainedFallback) else ""
        places[it.op, reason].append(f"{it.operator} of subgraph {it.subgraph}" if it.subgraph else str(it.operator))
    names = ", ".join(f"{op} (operator {', '.join(indices)}{reason})" for (op, reason), indices in places.items())
    return DELEGATE_FALLBACK.finding(
        f"{trial.runner.label} leaves {count(len(fallbacks), 'operator')} on the CPU{remark}: {names}",
        fix,
        Location(fallbacks[0].subgraph, fallbacks[0].operator),
    )
