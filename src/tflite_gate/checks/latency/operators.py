"""The time of each operator on a phone or on Linux, and which operators made a model slower.

Timing an operator slows it, so these runs are apart from those that are judged, and never decide a verdict. Operators
that cannot be timed are named by their MACs.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from hashlib import sha256

from tflite_gate.checks.latency.counts import Counts, Growth, count_operators, dump_counts, find_growth, parse_counts
from tflite_gate.checks.latency.subjects import Subjects
from tflite_gate.checks.trial import Trial
from tflite_gate.core.findings import Finding, Location, Skipped
from tflite_gate.core.measurements import DeviceReport, OperatorCost
from tflite_gate.core.units import count, milliseconds, some
from tflite_gate.goldens.manifest import DamagedGolden
from tflite_gate.goldens.store import OPERATOR_MACS, OPERATOR_TIMES, load_attachment, remove_attachment, save_attachment
from tflite_gate.model.arithmetic import macs
from tflite_gate.model.graph import Subgraph
from tflite_gate.project.settings.device import device_settings
from tflite_gate.runners.devices import Unsupported
from tflite_gate.runners.runner import Schedule, Timed

_UNIT = "nanoseconds"
# Times are noisy, so an operator with a smaller share of the whole rise is not named.
_LEAST_SHARE = 0.05


class Profiler:
    """`schedule` gives the runs for a list of subjects."""

    def __init__(self, trial: Trial, subjects: Subjects, schedule: Callable[[list[Timed]], Schedule]) -> None:
        self._trial, self._subjects, self._schedule = trial, subjects, schedule

    def fill_in(self, report: DeviceReport) -> Iterator[Skipped]:
        try:
            (report.operators,) = self._time(self._subjects.new)
        except Unsupported as reason:
            yield Skipped("--profile", str(reason))

    def record(self, *, keep: bool) -> list[str]:
        """Stores the times and the MACs beside the baseline. With `keep`, only missing ones. Returns the changes."""
        new, folder, added = self._subjects.new, self._trial.folder, []
        if not (keep and self._has(OPERATOR_TIMES)):
            try:
                (costs,) = self._time(new)
            except Unsupported:
                remove_attachment(folder, OPERATOR_TIMES)
            else:
                save_attachment(folder, OPERATOR_TIMES, dump_counts(self._counts(new, costs)))
                added.append("time")
        if not (keep and self._has(OPERATOR_MACS)):
            save_attachment(folder, OPERATOR_MACS, dump_counts(_count_macs(new)))
            added.append("MACs")
        return [f"recorded the {' and '.join(added)} of each operator"] if keep and added else []

    def explain(self, finding: Finding, old: Timed | None = None) -> Finding:
        """Adds the operators that grew since the `old` version, or else since the baseline."""
        grown: list[Growth] = []
        untimed: Container[int]
        try:
            words, grown, untimed = self._by_time(old)
        except (Unsupported, DamagedGolden) as reason:
            words = [f"no operator is timed, because {'the golden ' * isinstance(reason, DamagedGolden)}{reason}"]
            untimed = range(len(_graph(self._subjects.new).operators))
        counted: list[Growth] = []
        if untimed:
            try:
                counted = [it for it in self._by_macs(old) if it.operator in untimed]
                named = some(it.describe(lambda number: count(number, "MAC")) for it in counted)
                words.append(f"counted and not timed, {named or 'none of them is new or has more MACs'}")
            except DamagedGolden as damage:
                words.append(f"no MACs can be compared, because the golden {damage}")
        first = next(iter(grown + counted), None)
        details = {"operators": [it._asdict() for it in grown], "counted_operators": [it._asdict() for it in counted]}
        return finding.replace(
            message=f"{finding.message}; {'; '.join(words) or 'no operator stands out'}",
            location=Location(self._subjects.new.call.entry.subgraph, first.operator) if first else finding.location,
            details=finding.details | details,
        )

    def _by_time(self, old: Timed | None) -> tuple[list[str], list[Growth], list[int]]:
        """Returns the words, the operators that grew, and those inside opaque nodes that grew."""
        new = self._subjects.new
        if old:
            costs, old_costs = self._time(new, old)
            before = self._counts(old, old_costs)
        else:
            (costs,), before = self._time(new), self._stored(OPERATOR_TIMES)
        now = self._counts(new, costs)
        grown = self._clearly_grown(before, now)
        words = [some(it.describe(_duration) for it in grown)] if grown else []
        hidden_before, hidden = _opaque_ns(before), _opaque_ns(now)
        opaque = [n for cost in costs for n in cost.opaque]
        if not (opaque and self._matters(hidden_before, hidden, before, now)):
            return words, grown, []
        node = f"{self._trial.runner.delegate} runs as one opaque node ({some(opaque)})"
        words.append(f"the operators that {node} grew from {_duration(hidden_before)} to {_duration(hidden)}")
        return words, grown, opaque

    def _by_macs(self, old: Timed | None) -> list[Growth]:
        before = _count_macs(old) if old else self._stored(OPERATOR_MACS)
        return find_growth(before, _count_macs(self._subjects.new), with_free=True)

    def _clearly_grown(self, before: Counts, now: Counts) -> list[Growth]:
        # An operator with no time of its own was part of an opaque node.
        return [
            it for it in find_growth(before, now) if it.before != 0 and self._matters(it.before, it.now, before, now)
        ]

    def _matters(self, before: int | None, now: int, old: Counts, new: Counts) -> bool:
        limit = 1 + device_settings(self._trial.settings).latency_rise
        return before is None or (now > before * limit and now - before >= _LEAST_SHARE * (new.total - old.total))

    def _time(self, *subjects: Timed) -> list[list[OperatorCost]]:
        return self._trial.runner.time_operators(subjects, self._schedule(list(subjects)))

    def _stored(self, name: str) -> Counts:
        return load_attachment(self._trial.folder, name, lambda it: parse_counts(it, self._trial.run.golden))

    def _has(self, name: str) -> bool:
        with suppress(DamagedGolden):
            self._stored(name)
            return True
        return False

    def _counts(self, subject: Timed, costs: list[OperatorCost]) -> Counts:
        """The operators of an opaque node count 0, and its time is only in the total."""
        model, graph = subject.loaded.model, _graph(subject)
        own = {cost.operator: _nanoseconds(cost) for cost in costs if not cost.opaque}
        operators = count_operators(graph, [own.get(it.index, 0) for it in graph.operators])
        total = sum(map(_nanoseconds, costs))
        return Counts(sha256(model.data).hexdigest(), subject.call.name, _UNIT, None, max(total, 1), operators)


def _graph(subject: Timed) -> Subgraph:
    return subject.loaded.model.subgraphs[subject.call.entry.subgraph]


def _count_macs(subject: Timed) -> Counts:
    graph = _graph(subject)
    each = [macs(graph, it) or 0 for it in graph.operators]
    digest = sha256(subject.loaded.model.data).hexdigest()
    return Counts(digest, subject.call.name, "MACs", None, max(sum(each), 1), count_operators(graph, each))


def _nanoseconds(cost: OperatorCost) -> int:
    return max(round((cost.ms or 0) * 1e6), 1)


def _opaque_ns(counts: Counts) -> int:
    return counts.total - sum(it.count for it in counts.operators)


def _duration(nanoseconds: int) -> str:
    return milliseconds(nanoseconds / 1e6)
