"""What each job runs. A tier leaves a JSON report, and `report` joins them into the one verdict."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tflite_gate import gate
from tflite_gate.ci import plans
from tflite_gate.ci.comment import comment
from tflite_gate.ci.container import run_in_container
from tflite_gate.ci.context import COMMENT_TOKEN, FETCH_TOKEN, PUSH_TOKEN, Context, environment, git_login
from tflite_gate.ci.proposal import propose
from tflite_gate.core import progress
from tflite_gate.core.errors import GateError
from tflite_gate.core.files import write_output
from tflite_gate.core.records import Record
from tflite_gate.core.report import Report
from tflite_gate.project.git import find_commit, git
from tflite_gate.project.job import Options
from tflite_gate.project.scope import parse_shard
from tflite_gate.project.selection import Request
from tflite_gate.reports import render
from tflite_gate.reports.delivery import deliver, deliver_failure, explain_failure
from tflite_gate.reports.json import dumps, read_report
from tflite_gate.reports.merge import merge_files
from tflite_gate.reports.terminal import printable

TIERS = ("check", "simulate", "device")
_PLANS = {"check": gate.CHECK, "simulate": gate.SIMULATE_AND_SCORE, "device": gate.DEVICE_AND_SCORE}
JOBS = (*TIERS, "report", "golden", "device-golden")

FOLDER = Path("tflite-gate-artifacts")
_PARTS = FOLDER / "parts"
_STANDING = _PARTS / "standing-findings.json"
_JOINT_REPORTS = {
    "json": "report.json",
    "markdown": "report.md",
    "html": "report.html",
    "sarif": "report.sarif",
    "junit": "junit.xml",
    "codequality": "codequality.json",
}

Outputs = list[tuple[str, str]]  # the format and the path of each report to write


class Inputs(Record):
    """The inputs of the GitHub action and of the GitLab component."""

    name: str
    config: str
    strict: bool
    container: bool
    changed_only: bool
    shard: str
    devices: list[str]
    delegates: list[str]
    expect: list[str]
    workers: int | None = None


class Pipeline:
    def __init__(self, context: Context, inputs: Inputs) -> None:
        self._context = context
        self._inputs = inputs
        self._tokens = {name: os.environ.get(name) for name in (COMMENT_TOKEN, FETCH_TOKEN, PUSH_TOKEN)}

    def run(self, jobs: Sequence[str]) -> int:
        if self._context.is_fork and {"device", "device-golden"} & set(jobs):
            raise GateError("a change from a fork is never run on devices: its code would run on your own machine")
        tiers = [job for job in TIERS if job in jobs]
        if {"golden", "device-golden"} & set(jobs) and len(jobs) > 1:
            raise GateError("recording goldens is a job of its own: a pipeline that records them cannot judge by them")
        _PARTS.mkdir(parents=True, exist_ok=True)
        fetch_token = self._tokens[FETCH_TOKEN]
        login = git_login(self._context.repository_url, fetch_token) if fetch_token else {}
        # A config can name code to run, and the programs that it starts have no use for our tokens.
        with environment({**dict.fromkeys(self._tokens), **login}):
            if jobs[0] not in (*TIERS, "report"):
                return self._record(on_devices=jobs[0] == "device-golden")
            code = 0
            for tier in tiers:
                if tier != "device" or code == 0:
                    code = max(code, self._judge(tier, has_summary="report" not in jobs))
            return max(code, self._report(tiers)) if "report" in jobs else code

    def _judge(self, tier: str, has_summary: bool) -> int:
        base, shard = self._context.base, self._inputs.shard or self._context.shard
        part = _PARTS / f"{tier}-{shard.partition('/')[0] or 1}"
        request = self._request(base, on_devices=tier == "device").replace(base=base)
        files = {"json": part.with_suffix(".json")}
        if self._context.is_github:
            files |= {"github": part.with_suffix(".txt"), "markdown": part.with_suffix(".md")}
        plan, command = _PLANS[tier], [tier, "--score"]
        if tier == "simulate" and _names_microcontroller(request):
            plan, command = plans.simulation_plan(score=True), [*command, "--emulator"]
        elif tier == "device" and _names_microcontroller(request):
            plan = plans.on_rack(plan)
        code = self._run(plan, request, files, command, shard)
        if tier == "check" and self._inputs.changed_only and not self._context.is_github:
            self._list_standing_findings()
        if self._context.is_github:
            print(_read(files["github"]), end="", flush=True)
            if has_summary:
                _add_to_summary(_read(files["markdown"]))
        return code

    def _list_standing_findings(self) -> None:
        _STANDING.unlink(missing_ok=True)
        with suppress(GateError):  # the tier's own run has reported it
            report = gate.run(self._request(None, on_devices=False), gate.CHECK)
            write_output(str(_STANDING), render(report, "codequality").encode())

    def _even_out(self, code_quality: Path) -> None:
        """GitLab shows as fixed each finding that the base's report has and a merge request's lacks.

        So the base's holds just what every merge request looks for again: the static findings of all models.
        """
        if _STANDING.exists() and code_quality.exists():
            sources = [code_quality, _STANDING] if self._context.base else [_STANDING]
            findings = {it["fingerprint"]: it for source in sources for it in json.loads(_read(source))}
            write_output(str(code_quality), dumps(list(findings.values())).encode())

    def _report(self, ran_here: Sequence[str]) -> int:
        self._note_missing(self._inputs.expect or ran_here or ("check", "simulate"))
        parts = [str(part) for tier in TIERS for part in sorted(_PARTS.glob(f"{tier}-*.json"))]
        files = {name: FOLDER / file for name, file in _JOINT_REPORTS.items()}
        code = self._publish(lambda outputs: deliver(lambda: merge_files(parts), files=outputs), files)
        self._even_out(files["codequality"])
        _add_to_summary(_read(files["markdown"]))
        self._comment(files["json"], self._inputs.name)
        return code

    def _note_missing(self, expected: Sequence[str]) -> None:
        """A job that died before it wrote a report must not leave a verdict of pass."""
        for earlier in _PARTS.glob("*-missing.json"):
            earlier.unlink()
        reports = {tier: [_read(part) for part in _PARTS.glob(f"{tier}-*.json")] for tier in TIERS}
        has_passed = all(it and all(map(_is_pass, it)) for tier, it in reports.items() if tier in TIERS[:2])
        for tier in expected:
            is_due = tier != "device" or (has_passed and not self._context.is_fork) or list(expected) == [tier]
            if is_due and not reports[tier]:
                missing = Report(error=f"the {tier} job left no report; its log says why")
                write_output(str(_PARTS / f"{tier}-missing.json"), render(missing, "json").encode())

    def _record(self, on_devices: bool) -> int:
        context = self._context
        if context.tip:
            # The pipeline may be on a trial merge, and the goldens must be those of the branch itself.
            git("checkout", "--quiet", "--detach", find_commit(context.tip, os.curdir))
        is_side_branch = context.default_branch and context.branch not in (None, context.default_branch)
        base = context.base or (f"origin/{context.default_branch}" if is_side_branch else None)
        request, plan = self._request(base, on_devices), gate.update_plan(on_devices, prune=True)
        files = {"json": FOLDER / "goldens.json", "markdown": FOLDER / "goldens.md"}
        command = ["golden", "update", "--prune"]
        if _names_microcontroller(request):
            plan = plans.on_rack(plan) if on_devices else plans.golden_plan(prune=True)
            command.append("--emulator")
        code = self._run(plan, request, files, command)
        _add_to_summary(_read(files["markdown"]))
        if code:
            return code
        projects = gate.select(Request(config=request.config)).distinct_projects()
        folders = {project.absolute(project.goldens) for project in projects}
        message = _commit_message(_read(files["json"]))
        outcome = propose(sorted(folders), message, FOLDER / "goldens.patch", context, self._tokens[PUSH_TOKEN])
        print(outcome, flush=True)
        _add_to_summary(outcome)
        self._comment(files["json"], f"{self._inputs.name}-{'device-' * on_devices}goldens")
        return 0

    def _request(self, base: str | None, on_devices: bool) -> Request:
        inputs = self._inputs
        options = Options(inputs.strict)
        if on_devices:
            options = options.replace(devices=tuple(inputs.devices), delegates=tuple(inputs.delegates))
        since = base if inputs.changed_only else None
        return Request(config=inputs.config or None, options=options, changed_since=since, workers=inputs.workers)

    def _run(
        self, plan: gate.Plan, request: Request, files: dict[str, Path], command: list[str], shard: str = ""
    ) -> int:
        """`command` is what asks the container for the same plan, if this machine's runtimes would run it."""

        def start(outputs: Outputs) -> int:
            try:
                sharded = request.replace(shard=parse_shard(shard) if shard else None)
            except GateError as error:
                deliver_failure(GateError(f"shard: {error}"), "text", outputs)
            if self._inputs.container and plan.steps[0].tier == "simulation":
                words = [*command, *_flags(sharded), *(f"--report={name}={path}" for name, path in outputs)]
                return run_in_container(words, sharded, plan, "text", outputs)
            with progress.shown():
                return deliver(lambda: gate.run(sharded, plan), files=outputs)

        return self._publish(start, files)

    def _publish(self, start: Callable[[Outputs], int], files: dict[str, Path]) -> int:
        """Returns the exit code even if the gate could not run, so that the later jobs still do."""
        for path in files.values():
            path.unlink(missing_ok=True)
        with _as_plain_text(self._context):
            try:
                return start([(name, str(path)) for name, path in files.items()])
            except Exception as error:
                return explain_failure(error)

    def _comment(self, report: Path, name: str) -> None:
        """The verdict is the models' alone, so a comment that cannot be posted changes nothing."""
        if (token := self._tokens[COMMENT_TOKEN]) and self._context.base and report.exists():
            try:
                comment(read_report(str(report)), name, {**os.environ, COMMENT_TOKEN: token})
            except Exception as error:
                explain_failure(error)
                if isinstance(error, GateError):
                    _add_to_summary(f"**No comment was posted:** {printable(str(error))}")


def _names_microcontroller(request: Request) -> bool:
    with suppress(GateError):  # the run reports it
        return plans.names_microcontroller(gate.select(Request(config=request.config, options=request.options)).jobs)
    return False


def _flags(request: Request) -> list[str]:
    """Spells what a job can ask for as flags, for the gate in the container."""
    values = {
        "config": request.config,
        "changed-since": request.changed_since,
        "base": request.base,
        "shard": request.shard and "/".join(map(str, request.shard)),
        "jobs": request.workers,
    }
    return [*(f"--{name}={value}" for name, value in values.items() if value), *["--strict"] * request.options.strict]


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def _is_pass(report: str) -> bool:
    try:
        return bool(json.loads(report)["status"] == "pass")
    except (ValueError, KeyError, TypeError):
        return False


def _commit_message(report: str) -> str:
    document, lines = json.loads(report), ["Update the goldens", ""]
    for model in document["models"]:
        for run in filter(None, (*model["runs"], *(device["run"] for device in model["devices"]))):
            if run["golden_state"] != "unchanged":
                lines.append(f"{model['path']}, {run['environment']}: {run['golden_state']}")
                lines += (f"  {change}" for change in run["changes"])
    lines += (f"Removed {folder}" for folder in document["pruned"])
    return "".join(f"{printable(line)}\n" for line in lines)


def _add_to_summary(markdown: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(f"{markdown}\n")


@contextmanager
def _as_plain_text(context: Context) -> Iterator[None]:
    """GitHub obeys commands in a job's output, and a model's names are part of that output."""
    resume = secrets.token_hex(16)
    if context.is_github:
        print(f"::stop-commands::{resume}", flush=True)
    try:
        yield
    finally:
        if context.is_github:
            print(f"::{resume}::", flush=True)
