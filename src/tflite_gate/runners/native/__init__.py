"""The runner for phones, this machine and QEMU. It drives the C program in c/, which loads a runtime library."""

from __future__ import annotations

import random
import re
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from tflite_gate.core.errors import GateError
from tflite_gate.core.findings import Location
from tflite_gate.core.measurements import OperatorCost
from tflite_gate.core.parallel import pause
from tflite_gate.core.units import count
from tflite_gate.model.graph import Model
from tflite_gate.model.ports import is_stateful
from tflite_gate.project.job import Job
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.device import DeviceSettings, device_settings
from tflite_gate.runners import accelerator_log, android, linux
from tflite_gate.runners.android.evidence import read_slices
from tflite_gate.runners.devices import LOCAL, DeviceLost, Unsupported, environment_name
from tflite_gate.runners.failures import DELEGATE_FAILED, RUNTIME_CRASH, UNRESOLVED, refusal, runtime_words
from tflite_gate.runners.native import wire
from tflite_gate.runners.native.binaries import find_library, find_runner
from tflite_gate.runners.native.nodes import Span, compiled_operator_times, operator_times
from tflite_gate.runners.place import CommandOutput, Place
from tflite_gate.runners.runner import (
    NO_DELEGATE,
    Call,
    Lap,
    Loaded,
    Profile,
    Reply,
    Round,
    Runner,
    RuntimeFailure,
    Schedule,
    Timed,
    has_fixed_shapes,
)
from tflite_gate.runners.signatures import has_unusable_signature, without_signatures
from tflite_gate.runners.thermometer import Conditions
from tflite_gate.runners.vulkan import NO_ADAPTER, no_driver
from tflite_gate.targets.operators import is_flex
from tflite_gate.targets.runtimes import LITERT

Option = tuple[str, str | int]

# The runner's exit codes, and those of a runner that SIGHUP, SIGINT or SIGTERM ended.
_CANNOT_RUN, _MODEL_REFUSED, _DELEGATE_FAILED = 2, 3, 4
_STOPPED = (129, 130, 143)
_BATCH_BYTES = 16 << 20
_BATCH_CALLS = 256
_OWN_LIBRARY = "name the .aar or .so files that your app ships under `device:` as `library:`"
_NO_FLEX = (
    "Convert the model without SELECT_TF_OPS. The runner cannot use Google's Flex library, which only Java can call, "
    "so test a model that needs it in the app, and leave it out of the device tier."
)
_UNREADABLE = "(the file does not load)"
_UNREADABLE_FIX = f"Convert the model without what the message names, or {_OWN_LIBRARY}."
_UNSIZED_OUTPUT = re.compile(
    "Failed to set custom allocation for output|Custom allocation is too small|changes its shape in the run"
)
_UNSIZED_OUTPUT_REASON = (
    "an output's size is known only in the run, and CompiledModel needs its buffer before; "
    "test it on the CPU with a library that has the Interpreter API, as the default one does"
)
_NUMBER = re.compile("-1|[0-9]{1,19}")
_SPAN = re.compile("([01]) ([0-9]{1,9}) ([0-9]{1,19}) ?(.*)")


@contextmanager
def on_this_machine(device: str, job: Job, model: Model) -> Iterator[Runner]:
    with linux.open_local(device) as place:
        yield NativeRunner(Installation(place, device_settings(job.settings), model), job.settings)


@contextmanager
def on_phone(device: str, job: Job, model: Model) -> Iterator[Runner]:
    own = device_settings(job.settings)
    serial, server = android.split_device(device, own.adb_server)
    with android.open_phone(serial, server=server, seconds=own.timeout) as phone:
        yield PhoneRunner(Installation(phone, own), job.settings)


class Events:
    """The lines of standard output that start with "@". c/main.c writes them."""

    def __init__(self, done: CommandOutput) -> None:
        self.exit_code = done.exit_code
        self.log = done.stderr
        self._lines = [line[1:].partition(" ")[::2] for line in done.stdout.splitlines() if line.startswith("@")]

    def texts(self, name: str) -> list[str]:
        return [text for event, text in self._lines if event == name]

    @property
    def is_compiled_model(self) -> bool:
        return self.texts("api") == ["CompiledModel"]

    def numbers(self, name: str, width: int) -> list[list[int]]:
        """Each such event must hold `width` numbers. -1 stands for one that is unknown."""
        rows = [text.split() for text in self.texts(name)]
        for row in rows:
            if len(row) != width or not all(map(_NUMBER.fullmatch, row)):
                raise wire.garbled(f"'{name}' does not hold {count(width, 'number')}")
        return [list(map(int, row)) for row in rows]


class Installation:
    """The program and its libraries in one place. The runners of all delegates share them.

    Loading the `model` shows the GPU's driver in a place whose fingerprint has none.
    """

    def __init__(self, place: Place, settings: DeviceSettings, model: Model | None = None) -> None:
        self.place = place
        self.model = model
        self.settings = settings
        self.library = find_library(place.fingerprint, settings)
        self._program = place.install(find_runner(place.fingerprint, settings), executable=True)
        self._libraries = [("library", place.install(file)) for file in self.library.files]
        self._sent: set[str] = set()

    def send(self, content: bytes | memoryview, path: str | None = None) -> str:
        """Returns the place's path to these bytes. `path` is a file with them, which the place may have cached."""
        if path:
            return self.place.install(Path(path))
        remote = f"{self.place.folder}/{sha256(content).hexdigest()[:16]}"
        if remote not in self._sent:
            self.place.write(remote, bytes(content))
            self._sent.add(remote)
        return remote

    def start(self, mode: str, options: Sequence[Option], extra_seconds: float = 0) -> Events:
        pause()
        words = [f"{name}={value}" for name, value in (*self._libraries, *options)]
        return Events(self.place.run([self._program, mode, *words], self.settings.timeout + extra_seconds))


class NativeRunner(Runner):
    """Runs models with one delegate in one place. Each batch of calls starts the program anew."""

    runtime = LITERT
    _loaded: Loaded
    _greeting: Events | None = None
    _driver: str | None = None

    def __init__(
        self, installation: Installation, settings: Settings, delegate: str = NO_DELEGATE, fp32: bool = False
    ) -> None:
        own, place = installation.settings, installation.place
        self.id, self.fingerprint, self.delegate = place.id, place.fingerprint, delegate
        self.is_fp16 = delegate == "gpu" and own.gpu_precision == "fp16" and not fp32
        self._is_emulated = place.is_emulated
        self.why_untimed = "timings would be the emulator's" if self._is_emulated else None
        self._installation, self._place, self._settings = installation, place, settings
        self._accelerator = own.nnapi_accelerator if delegate == "nnapi" else None
        self._peak_memory: int | None = None
        self._options: list[Option] = [
            ("delegate", delegate),
            ("fp16", int(self.is_fp16)),
            ("threads", own.threads),
            ("cpu_mask", sum(1 << cpu for cpu in set(own.cpus))),
            *([("accelerator", self._accelerator)] if self._accelerator else []),
        ]

    @property
    def version(self) -> str:  # type: ignore[override]
        return self._greet().texts("version")[0]

    @property
    def label(self) -> str:
        precision = ("fp16" if self.is_fp16 else "fp32") if self.delegate == "gpu" else None
        return " ".join(filter(None, (self.delegate, precision, self._accelerator)))

    @property
    def environment(self) -> str:
        device, model = self.fingerprint, self._installation.model
        match_driver = self._installation.settings.match_driver
        if match_driver and model and self.delegate == "gpu":
            self._driver = self._driver or self._find_driver(model)
            device = replace(device, driver=self._driver)
        return environment_name(device, self.label, match_driver)

    def software(self) -> dict[str, str]:
        api = {"compiled_model": self.compiled_model} if self.compiled_model else {}
        return {"delegate": self.label, "library": self._installation.library.name, **api, **super().software()}

    def with_delegate(self, delegate: str, *, fp32: bool = False) -> Runner:
        return type(self)(self._installation, self._settings, delegate, fp32)

    def load(
        self, model: Model, path: str | None = None, *, threads: int | None = None, arena: int | None = None
    ) -> Loaded:
        remote = self._send(model, path)
        events = self._start("load", [("model", remote), *self._traits(model)], model)
        times = events.numbers("loaded", 2)
        # An interpreter's probe is not shown the subgraphs that hold a model's self-test, and does not count them.
        shown = [
            it.index for it in model.subgraphs if events.is_compiled_model or not it.name.startswith("VALIDATION:")
        ]
        nodes, members = events.numbers("node", 2), events.numbers("replaced", 3)
        if len(times) != 1 or not all(0 <= row[0] < len(shown) and min(row) >= 0 for row in (*nodes, *members)):
            raise wire.garbled("it does not describe the model")
        plan = [(shown[position], node) for position, node in nodes]
        replaced: dict[tuple[int, int], list[int]] = {}
        for position, node, operator in members:
            if operator < len(model.subgraphs[shown[position]].operators):
                replaced.setdefault((shown[position], node), []).append(operator)
        load_ms, prepare_ms = (None if self._is_emulated else ns / 1e6 for ns in times[0])
        adapter = accelerator_log.adapter(events.log)
        self.compiled_model = self._hardware(adapter) if events.is_compiled_model else None
        self.has_software_gpu = bool(adapter and adapter.is_software)
        self._loaded = Loaded(model, remote, plan, load_ms, prepare_ms, replaced=replaced)
        return self._loaded

    def run(self, calls: Iterable[Call]) -> Iterator[Reply]:
        batch: list[Call] = []
        size = 0
        for call in calls:
            # State lasts no longer than the runner, so a batch holds whole sequences.
            if not call.continues and (size > _BATCH_BYTES or len(batch) >= _BATCH_CALLS):
                yield from self._run_batch(batch)
                batch, size = [], 0
            batch.append(call)
            size += sum(values.nbytes for values in call.inputs)
        yield from self._run_batch(batch)

    def time(self, subjects: Sequence[Timed], schedule: Schedule) -> list[Round]:
        events = self._start_timing(subjects, schedule)
        samples = events.numbers("sample", 4)
        rounds = [_round([sample[1:] for sample in samples if sample[0] == n]) for n in range(len(subjects))]
        if any(len(it.ms) != schedule.runs for it in rounds):
            raise wire.garbled(f"it does not time {count(schedule.runs, 'run')}")
        return rounds

    def time_operators(self, subjects: Sequence[Timed], schedule: Schedule) -> list[list[OperatorCost]]:
        try:
            events = self._start_timing(subjects, schedule, ("profile", 1))
        except RuntimeFailure:
            if not self.compiled_model:
                raise
            raise Unsupported(f"this library's CompiledModel does not run {self.delegate} while it profiles") from None
        spans: list[list[Span]] = [[] for _ in subjects]
        for text in events.texts("spent"):
            found = _SPAN.fullmatch(text)
            if not found or int(found[1]) >= len(subjects):
                raise wire.garbled("'spent' does not hold a node's time")
            spans[int(found[1])].append(Span(int(found[2]), int(found[3]) / 1e6, found[4]))
        if not all(spans):
            raise Unsupported("the runtime library timed no operator; older releases have no profiler in their C API")
        # CompiledModel's profiler makes a run on the GPU many times as long, so the whole is timed without it.
        wholes = self.time(subjects, schedule) if events.is_compiled_model else None
        costs = []
        for n, (subject, own) in enumerate(zip(subjects, spans, strict=True)):
            loaded = subject.loaded
            graph = loaded.model.subgraphs[subject.call.entry.subgraph]
            if wholes:
                costs.append(compiled_operator_times(loaded, graph, self.delegate, own, wholes[n].ms))
            else:
                costs.append(operator_times(graph, loaded.replaced, self.delegate, own))
        return costs

    def endure(self, calls: Sequence[Call], schedule: Schedule) -> Iterable[Lap]:
        """One process makes all the runs, so that a leak or a tiring delegate shows."""
        model, path = self._loaded.model, f"{self._place.folder}/replies"
        options: list[Option] = [("model", self._loaded.handle), *self._traits(model), ("replies", path)]
        options += [("calls", self._send_calls(calls)), *_scheduled(schedule), _delegated(self._loaded)]
        runs = self._start("endure", options, model, calls, schedule.extra_seconds).numbers("ran", 3)
        if [call for call, _, _ in runs] != [n % len(calls) for n in range(schedule.runs)]:
            raise wire.garbled(f"{len(runs):,} results of {schedule.runs:,} runs")
        if not all(is_new for _, is_new, _ in runs[: len(calls)]):
            raise wire.garbled("a call has no first reply")
        replies = wire.unpack_replies(self._place.read(path), [calls[call] for call, is_new, _ in runs if is_new])
        # The time of a rejected call is negative.
        return (
            Lap(call, next(replies) if is_new else None, None if ns < 0 or self._is_emulated else max(ns, 1) / 1e6)
            for call, is_new, ns in runs
        )

    def peak_memory(self) -> int | None:
        return None if self._is_emulated else self._peak_memory

    def thermometer(self) -> Callable[[], Iterable[float]]:
        return list if self._is_emulated else linux.read_thermal_zones

    def _greet(self) -> Events:
        # Before Python 3.12, `cached_property` has one lock for all instances, so a stuck device would block the rest.
        self._greeting = self._greeting or self._start("version")
        return self._greeting

    def _start(
        self,
        mode: str,
        options: Sequence[Option] = (),
        model: Model | None = None,
        calls: Sequence[Call] = (),
        extra_seconds: float = 0,
    ) -> Events:
        """Starts the program with this delegate. A failure is blamed on `model`, and on one of the `calls`."""
        events = self._installation.start(mode, [*self._options, *options], extra_seconds)
        if events.is_compiled_model:
            self._check_accelerator(events.log)
            if _UNSIZED_OUTPUT.search(" ".join([events.log, *events.texts("rejected"), *events.texts("error")])):
                raise Unsupported(_UNSIZED_OUTPUT_REASON)
        if events.exit_code or not (events.texts("version") and events.texts("done")):
            raise self._failure(events, model, calls)
        return events

    def _start_timing(self, subjects: Sequence[Timed], schedule: Schedule, *more: Option) -> Events:
        options = [*_scheduled(schedule), ("seed", random.getrandbits(62)), *more]
        options.append(_delegated(*(subject.loaded for subject in subjects)))
        for subject in subjects:
            options += [("model", subject.loaded.handle), ("calls", self._send_calls([subject.call]))]
        return self._start("time", options, subjects[0].loaded.model, extra_seconds=schedule.extra_seconds)

    def _find_driver(self, model: Model) -> str | None:
        """Returns None if the model fails before a driver is chosen, which `load` will report."""
        events = self._installation.start("load", [*self._options, ("model", self._send(model))])
        if adapter := accelerator_log.adapter(events.log):
            return adapter.name
        if events.exit_code or NO_ADAPTER in events.log:
            return None
        raise GateError(f"`match_driver` is set, but the runtime library does not name its GPU driver on {self.id}")

    def _send(self, model: Model, path: str | None = None) -> str:
        if has_unusable_signature(model) and self._greet().is_compiled_model:
            return self._installation.send(without_signatures(model).data)
        return self._installation.send(model.data, path)

    def _hardware(self, adapter: accelerator_log.Adapter | None) -> str:
        if adapter:
            return f"WebGPU on {adapter.name}" + ", a software driver" * adapter.is_software
        return "the GPU" if self.delegate == "gpu" else "the CPU"

    def _check_accelerator(self, log: str) -> None:
        """Raises the failures that only the log shows."""
        if NO_ADAPTER in log:
            raise no_driver() if self.id == LOCAL else GateError(f"{self.id} has no GPU that LiteRT can use")
        if objection := accelerator_log.invalid_shader(log):
            if accelerator_log.is_over_limit(objection):
                message, fix = f"the model is too large for {self}: {objection}", "Make its largest tensors smaller."
            else:
                message = f"{self} reports success, but a shader does not compile: {objection}"
                fix = "Run `tflite-gate simulate --kernels gpu` for the operator, and write that layer in another way."
            raise RuntimeFailure(DELEGATE_FAILED.finding(message, fix))

    def _traits(self, model: Model) -> list[Option]:
        return [("stateful", int(is_stateful(model))), ("fixed_shapes", int(has_fixed_shapes(model, self._settings)))]

    def _send_calls(self, calls: Sequence[Call]) -> str:
        return self._installation.send(b"".join(map(wire.pack_call, calls)))

    def _run_batch(self, calls: Sequence[Call]) -> Iterator[Reply]:
        place, model = self._place, self._loaded.model
        sent, replies = f"{place.folder}/calls", f"{place.folder}/replies"
        options: list[Option] = [("model", self._loaded.handle), ("calls", sent), ("replies", replies)]
        options.append(_delegated(self._loaded))
        # On a slow device the runner stops well before the deadline, and the rest is sent again.
        options += [*self._traits(model), ("stop_after_ms", 1 + int(self._installation.settings.timeout * 1000 / 3))]
        while calls:
            place.write(sent, b"".join(map(wire.pack_call, calls)))
            events = self._start("run", options, model, calls)
            self._measure(events)
            answered = len(events.texts("call"))
            if not 0 < answered <= len(calls):
                raise wire.garbled(f"it answers {answered:,} of {count(len(calls), 'call')}")
            # CompiledModel returns only a status. The first complaint in its log is about the first rejection.
            reason = accelerator_log.first_complaint(events.log) if events.is_compiled_model else ""
            for reply in wire.unpack_replies(place.read(replies), calls[:answered]):
                if reply.rejection is None:
                    yield reply
                else:
                    yield reply._replace(rejection=runtime_words(reply.rejection, reason) or "no reason given")
                    reason = ""
            calls = calls[answered:]

    def _measure(self, events: Events) -> None:
        for (grown,) in events.numbers("memory", 1):
            self._peak_memory = max(grown, self._peak_memory or 0)
        for (nanoseconds,) in events.numbers("answered", 1)[:1]:
            self.first_run_ms = self.first_run_ms or max(nanoseconds, 1) / 1e6

    def _failure(self, events: Events, model: Model | None, calls: Sequence[Call]) -> Exception:
        code, name = events.exit_code, self.id
        log = accelerator_log.first_complaint(events.log) if events.is_compiled_model else events.log
        words = runtime_words(" ".join(events.texts("error")), log)
        if code in _STOPPED:
            return DeviceLost(f"something on {name} stopped the runner ({_ending(code)})")
        if code == _CANNOT_RUN and words:
            return GateError(f"on {name}, {words}" + (f"; {_OWN_LIBRARY}" if "runtime library" in words else ""))
        if model is None or not events.texts("version"):
            return GateError(f"the runner does not work on {name} ({_ending(code)}){words and ': '}{words}")
        # CompiledModel gives up on a Flex operator's tensors before it gets to the operator.
        lacks_flex = events.is_compiled_model and any(is_flex(it.code) for _, it in model.operators())
        simulate = "tflite-gate simulate" + " --kernels gpu" * (self.delegate == "gpu")
        if code == _MODEL_REFUSED:
            finding = refusal(f"{self} refuses the model", words, model, self._settings)
            missing = finding.details.get(UNRESOLVED, ())
            if lacks_flex or any(name.startswith("Flex") for name in missing):
                finding = finding.replace(fix=_NO_FLEX)
            elif missing:
                finding = finding.replace(fix=f"The library has no kernel for an operator: {_OWN_LIBRARY}.")
            elif _UNREADABLE in events.texts("error"):
                finding = finding.replace(fix=_UNREADABLE_FIX)
            return RuntimeFailure(finding)
        if code == _DELEGATE_FAILED:
            logcat = ", and see logcat" * (self.fingerprint.system == "android")
            fix = f"Run `tflite-gate check` with this delegate's target{logcat}; or choose another --delegate."
            message = f"{self} failed to load: {words or 'no reason given'}"
            return RuntimeFailure(DELEGATE_FAILED.finding(message, _NO_FLEX if lacks_flex else fix))
        case = next((calls[n].name for (n,) in events.numbers("call", 1)[-1:] if 0 <= n < len(calls)), None)
        when = f"on case '{case}'" if case else "while loading or timing the model"
        fix = f"Run `{simulate}`. If that passes, the fault lies in this delegate, library or driver."
        message = f"{self} crashed ({_ending(code)}) {when}{words and ': '}{words}"
        return RuntimeFailure(RUNTIME_CRASH.finding(message, fix, Location(case=case)))


class PhoneRunner(NativeRunner):
    """Adds what only a phone has: its history, its heat, fixed clocks, Perfetto and logcat."""

    _place: android.Phone
    has_history = True

    def profile(self, subject: Timed, schedule: Schedule, folder: Path) -> Profile:
        path = folder / "trace.pftrace"
        with self._place.trace(path):
            self.time([subject], schedule)
        return Profile(path, read_slices(path, "invoke"), self._place.why_no_slices())

    def steady(self) -> AbstractContextManager[None]:
        return self._place.steady()

    def wait_until_cool(self, seconds: float) -> Conditions:
        return self._place.wait_until_cool(seconds)

    def thermometer(self) -> Callable[[], Iterable[float]]:
        if self._is_emulated:
            return list
        conditions = self._place.watcher()
        return lambda: conditions().temperatures.values()

    def save_evidence(self, folder: Path) -> list[Path]:
        return self._place.save_evidence(folder)


def _scheduled(schedule: Schedule) -> list[Option]:
    return [("warmup", schedule.warm_up_runs), ("runs", schedule.runs)]


def _delegated(*models: Loaded) -> Option:
    """Each start of the program sets the delegate up anew, and one that then takes nothing must not go unnoticed."""
    return "delegated", int(all(it.replaced for it in models))


def _round(samples: list[list[int]]) -> Round:
    # The wait is read around the clock's readings, so it may lie outside the run; then it exceeds the run.
    return Round(
        ms=[max(ns, 1) / 1e6 for ns, _, _ in samples],
        own_ms=[max(ns - waited if 0 < waited < ns else ns, 1) / 1e6 for ns, _, waited in samples],
        cycles=[cycles for _, cycles, _ in samples if cycles > 0],
    )


def _ending(code: int) -> str:
    with suppress(ValueError):
        return signal.Signals(code - 128).name
    return f"exit code {code}"
