"""`tflite-gate ci`, in shallow clones of a private repository. end_to_end/ runs it through the YAML files."""

import json
import sys
from itertools import count
from pathlib import Path

import pytest

from support.builder import dense, with_zero_scale
from support.hosting import JOB_TOKEN, NAME, PUSH_TOKEN, sample_models
from support.native import runtime_library
from support.needs import need_tool
from support.repository import git

PATCH = Path("tflite-gate-artifacts/goldens.patch")


@pytest.fixture
def retrained(host, project, cli, configure):
    """`main` has goldens, and the branch `retrain` a model that they no longer fit."""

    def start(attributes=""):
        sample_models(project)
        configure("defaults: {noise_cases: 0}")
        (project / ".gitattributes").write_text(attributes)
        assert cli("golden", "update").code == 0
        host.publish(project, "main")
        dense("int8", seed=9).save(project / "models/b.tflite")
        host.publish(project, "retrain")

    return start


@pytest.fixture
def ci(cli, monkeypatch):
    def run(*arguments, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        outcome = cli("ci", *arguments, "--container=false")
        assert PUSH_TOKEN not in outcome.out + outcome.err
        return outcome

    return run


@pytest.fixture
def enter(host, tmp_path, monkeypatch):
    """Become a job: of GitHub if there is an event, else of GitLab."""
    folders = (tmp_path / f"job-{n}" for n in count())

    def job(ref, event=None, **variables):
        monkeypatch.chdir(host.check_out(ref, next(folders)))
        if event is None:
            variables = host.gitlab_variables(ref) | variables if ref in ("main", "retrain") else variables
        else:
            (tmp_path / "event.json").write_text(json.dumps(event))
            files = {"GITHUB_EVENT_PATH": tmp_path / "event.json", "GITHUB_STEP_SUMMARY": tmp_path / "summary.md"}
            variables = {"GITHUB_ACTIONS": "true", **host.github_variables(ref), **files, **variables}
        for name, value in {**variables, "TFLITE_GATE_FETCH_TOKEN": JOB_TOKEN}.items():
            monkeypatch.setenv(name, str(value))

    return job


def joint_report():
    return json.loads(Path("tflite-gate-artifacts/report.json").read_text())


def test_a_job_trusts_its_own_workspace_and_nothing_else(retrained, enter, ci, cli, host, tmp_path, monkeypatch):
    retrained()
    host.open_request("retrain")
    enter("refs/pull/1/merge", host.github_event("retrain"), GITHUB_WORKSPACE=tmp_path / "another")
    # The user's own config still counts, and is not written to.
    git("remote", "set-url", "origin", f"mirror:{NAME}.git")
    (config := tmp_path / 'a "git" config').write_text(own := f'[url "{host.url}/"]\ninsteadOf = mirror:\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    refused, accepted = ci("check"), ci("check", GITHUB_WORKSPACE=str(Path.cwd()))
    assert (refused.code, "dubious ownership" in refused.err) == (2, True)
    assert (accepted.code, "models/b.tflite" in accepted.out, "models/a.tflite" in accepted.out) == (0, True, False)
    by_hand = cli("check", "--base=HEAD")
    assert (by_hand.code, "dubious ownership" in by_hand.err, config.read_text()) == (2, True, own)


def test_the_summary_says_why_there_is_no_comment(host, project, enter, ci, tmp_path, monkeypatch):
    sample_models(project)
    host.publish(project, "main")
    enter("main", host.github_event("main"))
    monkeypatch.setitem(sys.modules, "requests", None)
    assert ci("check", "report", TFLITE_GATE_TOKEN=JOB_TOKEN).code == 0
    assert "needs the [ci] extra" in (tmp_path / "summary.md").read_text()


def test_code_quality_shows_only_real_fixes(host, project, configure, enter, ci):
    def findings(branch):
        enter(branch)
        ci("check", "simulate", "report")
        listed = json.loads(Path("tflite-gate-artifacts/codequality.json").read_text())
        return {it["fingerprint"]: (it["location"]["path"], it["check_name"]) for it in listed}

    git("init")
    configure("defaults: {noise_cases: 0}")
    for name in ("mended", "untouched"):
        with_zero_scale().save(project / f"models/{name}.tflite")
    host.publish(project, "main")
    dense("int8").save(project / "models/mended.tflite")
    host.publish(project, "retrain")
    base, request = findings("main"), findings("retrain")
    # This is how GitLab compares them.
    assert {base[it][0] for it in base.keys() - request.keys()} == {"models/mended.tflite"}
    assert {request[it][0] for it in request.keys() - base.keys()} == {"models/mended.tflite"}
    assert ("models/untouched.tflite", "quant-scale") in request.values()


def test_a_pull_request_is_held_to_what_it_would_merge_into(retrained, enter, ci, host, project, tmp_path):
    retrained()
    event = host.github_event("retrain")
    git("reset", "--hard", "HEAD^", cwd=project)
    dense("int8", seed=5).save(project / "models/a.tflite")
    host.publish(project, "main")  # after the event's base, and no part of this change
    host.open_request("retrain")
    enter("refs/pull/1/merge", event)
    outcome = ci("check", "simulate", "report", TFLITE_GATE_TOKEN=JOB_TOKEN)
    assert (outcome.code, [model["path"] for model in joint_report()["models"]]) == (1, ["models/b.tflite"])
    assert (tmp_path / "summary.md").read_text().strip() == Path("tflite-gate-artifacts/report.md").read_text().strip()
    assert len(host.comments) == 1

    obeyed, resume = [], None
    for line in outcome.out.splitlines():
        if resume is None and line.startswith("::stop-commands::"):
            resume = f"::{line.rpartition(':')[2]}::"
        elif resume is None:
            obeyed.append(line)
        elif line == resume:
            resume = None
    assert any(line.startswith("::error ") for line in obeyed)
    assert not any("FAIL" in line for line in obeyed)


@pytest.mark.parametrize(
    ("jobs", "expect", "complaint"),
    [
        ([["check"]], "", "the simulate job left no report"),
        ([["check"], ["simulate", "--shard=1/2"]], "", "shard"),
        ([["check"], ["simulate"]], "check simulate device", "the device job left no report"),
    ],
)
def test_a_job_that_left_no_report_is_no_pass(jobs, expect, complaint, retrained, enter, ci):
    retrained()
    enter("main")
    assert [ci(*words).code for words in jobs] == [0] * len(jobs)
    assert ci("report", f"--expect={expect}").code != 0
    assert joint_report()["status"] != "pass"
    assert complaint in json.dumps(joint_report())


def test_a_job_is_no_longer_missing_once_it_has_run(retrained, enter, ci):
    retrained()
    enter("main")
    assert [ci(job).code for job in ("check", "report", "simulate", "report")] == [0, 2, 0, 0]


def test_the_simulation_job_requires_a_score_that_needs_no_device(retrained, enter, ci):
    retrained()
    enter("main")
    Path("chamber.csv").write_text("temperature,runs,good\n25,1000,800\n")
    score = "{chamber: chamber.csv, weights: {accuracy: 0, speed: 0, robustness: 1}}"
    Path(".tflite-gate.yaml").write_text(f"defaults: {{noise_cases: 0, score: {score}}}")
    assert ci("simulate", "report").code == 1
    assert [it["score"]["value"] for it in joint_report()["models"]] == [80, 80]


def test_the_device_job_times_the_base_and_requires_the_score(host, project, cli, configure, enter, ci, monkeypatch):
    runtime_library()
    monkeypatch.setenv("TFLITE_GATE_LOCKS", str(project.parent / "locks"))
    monkeypatch.setenv("TFLITE_GATE_HISTORY", str(project.parent / "history.sqlite"))
    sample_models(project)
    device, rules = "{devices: [local], latency_seconds: 0}", "{latency-regression: note, latency-inconclusive: note}"
    configure(f"defaults: {{noise_cases: 0, score: {{runs: 100}}, device: {device}, rules: {rules}}}")
    for branch, seed in (("main", 1), ("retrain", 9)):
        dense("int8", seed=seed).save(project / "models/b.tflite")
        # On a busy machine the other model could get a new latency baseline, and so count as changed.
        models = "models" if branch == "main" else "models/b.tflite"
        assert [cli("golden", "update", models, *place).code for place in ([], ["--on-devices"])] == [0, 0]
        host.publish(project, branch)
    enter("retrain")

    assert ci("check", "simulate", "report").code == 0
    assert "score" in [it["check"] for it in joint_report()["models"][0]["skipped"]]
    assert ci("device", "report").code == 1
    (model,) = joint_report()["models"]
    assert "score" not in [it["check"] for it in model["skipped"]]
    assert "score-low" in [it["rule"] for it in model["findings"]]
    assert model["devices"][0]["timing"]["base_ratio"] > 0


@pytest.mark.parametrize("job", ["device", "device-golden"])
def test_a_fork_is_refused_the_devices(job, retrained, enter, ci):
    retrained()
    enter("retrain", CI_MERGE_REQUEST_SOURCE_PROJECT_ID="8")
    outcome = ci(job, "--devices=local")
    assert (outcome.code, "from a fork" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["golden", "simulate"], "a job of its own"), (["check", "--strict=yes"], "neither true nor false")],
)
def test_a_wrong_input_is_named(words, complaint, ci):
    outcome = ci(*words, CI_PROJECT_URL="file:///nowhere")
    assert (outcome.code, complaint in outcome.err) == (2, True)


def test_the_base_branch_is_not_judged_in_place_of_the_change(retrained, enter, ci, host):
    retrained()
    enter("refs/heads/main", host.github_event("retrain"), GITHUB_EVENT_NAME="pull_request_target")
    outcome = ci("check", "simulate", "report")
    assert (outcome.code, "use `pull_request`" in outcome.err) == (2, True)


def test_is_only_for_a_pipeline(ci):
    assert "is for GitHub Actions and GitLab CI" in ci("check").err


def test_pushes_one_commit_of_goldens_that_says_what_moved(retrained, enter, ci, host):
    retrained()
    before = host.tip("retrain")
    enter("refs/heads/retrain", host.github_event())
    Path(".git/info/exclude").write_text("*.npz\n")
    Path("stray.txt").touch()
    # What actions/checkout leaves, unless told not to: the job's own token, whose pushes start no checks.
    git("config", f"http.{host.url}/.extraheader", "AUTHORIZATION: basic eDpqb2ItdG9rZW4tNWJlMQ==")
    assert ci("golden", TFLITE_GATE_PUSH_TOKEN=PUSH_TOKEN).code == 0
    shown = git("show", "--name-only", "--format=%P%n%B", "retrain", cwd=host.repository).stdout
    assert shown.startswith(f"{before}\nUpdate the goldens\n\nmodels/b.tflite, litert-xnnpack: updated\n  ")
    assert ("stray.txt" in shown, "a.tflite" in shown, PUSH_TOKEN in Path(".git/config").read_text()) == (False,) * 3

    enter("refs/heads/retrain", host.github_event())
    assert ci("simulate").code == 0
    assert "nothing to propose" in ci("golden").out


def test_pushes_with_its_own_token_where_the_runner_rewrites_the_url(retrained, enter, ci, host):
    retrained()
    before = host.tip("retrain")
    enter("retrain")
    # As GitLab Runner 18.6 does.
    url = f"{host.url}/team/app.git"
    git("config", f"url.{url.replace('//', f'//gitlab-ci-token:{JOB_TOKEN}@')}.insteadOf", url)
    assert ci("golden", TFLITE_GATE_PUSH_TOKEN=PUSH_TOKEN).code == 0
    assert host.tip("retrain^") == before


def test_does_not_push_a_trial_merge(retrained, enter, ci, host, project):
    retrained()
    tip = host.tip("retrain")
    host.open_request("retrain")
    enter("refs/pull/1/merge", **host.gitlab_variables("retrain"), CI_MERGE_REQUEST_SOURCE_BRANCH_SHA=tip)
    assert ci("golden", TFLITE_GATE_PUSH_TOKEN=PUSH_TOKEN).code == 0
    assert host.tip("retrain^") == tip


@pytest.mark.parametrize(
    ("variables", "code", "reason"),
    [
        ({"TFLITE_GATE_PUSH_TOKEN": ""}, 0, "no push token"),
        ({"CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "8"}, 0, "in a fork"),
        ({"CI_DEFAULT_BRANCH": "retrain"}, 0, "the default branch"),
        ({"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "main", "CI_DEFAULT_BRANCH": ""}, 0, "the default branch"),
        ({"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "deleted"}, 2, "the branch has moved"),
        ({"TFLITE_GATE_PUSH_TOKEN": JOB_TOKEN}, 2, "403"),
    ],
)
def test_leaves_a_patch_where_it_must_not_or_cannot_push(variables, code, reason, retrained, enter, ci, host, project):
    retrained()
    refs = git("show-ref", cwd=host.repository).stdout
    enter("retrain", **{"TFLITE_GATE_PUSH_TOKEN": PUSH_TOKEN, **variables})
    outcome = ci("golden")
    assert (outcome.code, git("show-ref", cwd=host.repository).stdout) == (code, refs)
    assert reason in outcome.out + outcome.err
    git("apply", PATCH.absolute(), cwd=project)
    assert goldens(project) == goldens(Path.cwd())


def goldens(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("tflite-goldens/*/*/*/*")}


def test_goldens_in_lfs_reach_the_server_and_the_patch(retrained, ci, host, project, tmp_path, monkeypatch):
    need_tool("git-lfs")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    git("lfs", "install", "--skip-repo")
    retrained("tflite-goldens/** filter=lfs -text\n")
    url = host.repository.as_uri()
    for clone in ("job", "later"):
        git("clone", "--branch=retrain", url, tmp_path / clone)
        if clone == "job":
            monkeypatch.chdir(tmp_path / "job")
            variables = {**host.gitlab_variables("retrain"), "CI_PROJECT_URL": url.removesuffix(".git")}
            assert ci("golden", **variables, TFLITE_GATE_PUSH_TOKEN=PUSH_TOKEN).code == 0
    git("apply", PATCH.absolute(), cwd=project)
    assert goldens(tmp_path / "job") == goldens(tmp_path / "later") == goldens(project) != {}
    manifest = "retrain:tflite-goldens/models/b.tflite/litert-xnnpack/manifest.json"
    assert git("show", manifest, cwd=host.repository).stdout.startswith("version https://git-lfs")


def test_proposes_nothing_if_a_model_is_refused(retrained, enter, ci, host, project):
    retrained()
    (project / "models/a.tflite").write_bytes(b"not a model")
    host.publish(project, "retrain")
    tip = host.tip("retrain")
    enter("retrain")
    assert ci("golden", TFLITE_GATE_PUSH_TOKEN=PUSH_TOKEN).code == 1
    assert (host.tip("retrain"), PATCH.exists()) == (tip, False)
