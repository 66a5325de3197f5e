"""What `init` fills in, from the source of the package and from the project."""

from pathlib import Path

import pytest
import yaml

from support.builder import dense
from support.repository import commit_all, git
from tflite_gate.project import origin

COMMIT = "1f" * 20
GITHUB = "https://github.com/acme/gate.git"


@pytest.fixture
def init(cli, project, monkeypatch):
    git("init")
    dense().save(project / "ml/m.tflite")

    def run(platform, url=GITHUB, *options):
        is_git = not url.startswith("file:") and not url.endswith((".zip", ".tar.gz", ".whl"))
        record = {"url": url, "vcs_info": {"vcs": "git", "commit_id": COMMIT}} if is_git else {"url": url}
        monkeypatch.setattr(origin, "installed_from", lambda: record)
        outcome = cli("init", "--ci", platform, *options)
        assert outcome.code == 0
        return outcome.out

    return run


@pytest.fixture
def clone(tmp_path):
    git("init", folder := tmp_path / "clone")
    (folder / "file").touch()
    commit_all(folder)
    return folder


def head_of(clone):
    return git("rev-parse", "HEAD", cwd=clone).stdout.strip()


def read(name):
    return yaml.safe_load(Path(name).read_text())


def workflow():
    return read(".github/workflows/tflite-gate.yml")


def gate_steps():
    jobs = (job for path in Path(".github/workflows").iterdir() for job in read(path)["jobs"].values())
    return [step for job in jobs for step in job["steps"] if "job" in step.get("with", {})]


def hooks():
    (entry,) = read(".pre-commit-config.yaml")["repos"]
    return entry["repo"], entry.get("rev")


@pytest.mark.parametrize(
    ("url", "clean"),
    [
        ("https://me:secret@github.com/acme/gate.git", GITHUB),
        ("https://secret@github.com/acme/gate?private_token=secret", GITHUB),
        ("ssh://git:secret@github.com:22/acme/gate", "ssh://git@github.com:22/acme/gate.git"),
        ("git@github.com-work:acme/gate.git", "git@github.com-work:acme/gate.git"),
        (f"https://github.com/acme/gate/archive/{COMMIT}.zip", GITHUB),
    ],
)
def test_the_action_and_the_hooks_are_pinned_to_the_source_without_its_credentials(url, clean, init):
    out = init("github", url)
    assert ({step["uses"] for step in gate_steps()}, hooks()) == ({f"acme/gate@{COMMIT}"}, (clean, COMMIT))
    assert ("to do" in out, "secret" in out) == (False, False)


@pytest.mark.parametrize("is_pushed", [True, False])
def test_a_clone_is_followed_to_its_origin(is_pushed, init, clone):
    git("remote", "add", "origin", "https://me:secret@github.com/acme/gate", cwd=clone)
    if is_pushed:
        git("update-ref", "refs/remotes/origin/main", "HEAD", cwd=clone)
    out, commit = init("github", clone.as_uri()), head_of(clone)
    assert {step["uses"] for step in gate_steps()} == {f"acme/gate@{commit}"}
    assert hooks() == ((GITHUB, commit) if is_pushed else ("local", None))
    assert (f"push the gate's commit {commit} to {GITHUB}" in out) != is_pushed


def test_a_clone_with_no_origin_still_gives_the_commit(init, clone):
    out = init("github", clone.as_uri())
    assert {step["uses"] for step in gate_steps()} == {f"YOUR_ORG/tflite-gate@{head_of(clone)}"}
    assert ("replace YOUR_ORG/tflite-gate" in out, "zeros" in out) == (True, False)


def test_an_action_on_another_host_needs_a_mirror(init):
    assert "a mirror of https://git.example.invalid/a/g.git" in init("github", "https://git.example.invalid/a/g")
    assert {step["uses"] for step in gate_steps()} == {f"YOUR_ORG/tflite-gate@{COMMIT}"}


@pytest.mark.parametrize(
    ("host", "is_server"),
    [
        ("git.example.invalid", True),
        ("github.com", False),
        ("acme.ghe.com", False),
        ("work", False),
        ("gitlab.com", False),
    ],
)
def test_an_enterprise_server_gets_artifact_steps_of_its_own(host, is_server, init):
    git("remote", "add", "origin", f"git@{host}:team/app.git")
    assert ("Enterprise Server" in init("github")) == is_server
    moves = [
        step["with"]["name"]
        for job in workflow()["jobs"].values()
        for step in job["steps"]
        if "-artifact@" in step["uses"]
    ]
    assert moves == (["tflite-gate-parts"] * 4 + ["tflite-gate-report"]) * is_server


def test_a_project_that_is_set_up_is_told_only_of_the_pipeline(init):
    first, again = init("gitlab"), init("github")
    assert ("Next:" in first, "Next:" in again, "make `verdict` a required" in again) == (True, False, True)


def test_a_config_below_the_top_is_named(init):
    init("github", GITHUB, "--config", "ml/.tflite-gate.yaml")
    configs = {step["with"].get("config") for step in gate_steps() if step["with"]["job"] != "report"}
    assert configs == {"ml/.tflite-gate.yaml"}


@pytest.mark.parametrize(
    ("local", "recorded", "expected"),
    [
        (["main"], "trunk", ["trunk"]),
        (["master", "topic"], None, ["master"]),
        (["develop"], None, ["develop"]),
        (["one", "two"], None, ["main", "master"]),
    ],
)
def test_pushes_to_the_default_branch_are_checked(local, recorded, expected, init, project):
    git("checkout", "-B", local[0])
    commit_all(project)
    git("checkout", "-B", local[-1])
    if recorded:
        git("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{recorded}")
    init("github")
    assert workflow()[True]["push"]["branches"] == expected  # YAML reads the key `on` as true


@pytest.mark.parametrize(
    ("host", "key", "value"),
    [
        ("git.example.invalid", "component", f"$CI_SERVER_FQDN/acme/gate/tflite-gate@{COMMIT}"),
        ("other.invalid", "remote", f"https://other.invalid/acme/gate/-/raw/{COMMIT}/gitlab-ci-template.yml"),
        ("github.com", "remote", f"https://raw.githubusercontent.com/acme/gate/{COMMIT}/gitlab-ci-template.yml"),
    ],
)
def test_gitlab_includes_the_component_or_the_template(host, key, value, init):
    git("remote", "add", "origin", "git@git.example.invalid:team/app.git")
    init("gitlab", f"https://{host}/acme/gate.git")
    (include,) = read(".gitlab-ci.yml")["include"]
    assert (include[key], include["inputs"]["package"]) == (value, f"git+https://{host}/acme/gate.git@{COMMIT}")


def test_no_pipeline_is_overwritten_and_what_is_left_to_fill_in_is_named(init):
    Path(".gitlab-ci.yml").write_text("build: {script: make}\n")
    out = init("gitlab", "file:///a/wheel.whl")
    assert [it in out for it in ("replace YOUR_ORG/tflite-gate", "commit of zeros", "- component: ")] == [True] * 3
    assert Path(".gitlab-ci.yml").read_text() == "build: {script: make}\n"


def test_a_mention_in_a_comment_is_no_gate_and_the_stage_is_one_that_the_pipeline_has(init):
    Path(".gitlab-ci.yml").write_text("# TODO: add tflite-gate\nstages: [.pre, build]\njob: {script: !reference [a]}\n")
    addition = init("gitlab").partition("add this\n")[2].partition("\nNext")[0]
    assert '      stage: "build"\n' in addition


def test_placeholders_that_an_earlier_run_left_are_named_again(init):
    init("github", "file:///a/wheel.whl")
    assert "to do: it still has YOUR_ORG/tflite-gate and 000" in init("github")


def test_a_local_hook_of_the_first_release_is_named(init):
    hook = "repos:\n- repo: local\n  hooks:\n  - id: tflite-gate\n    entry: tflite-gate check\n"
    Path(".pre-commit-config.yaml").write_text(hook)
    assert "its local entry misses changes to build files" in init("github")


@pytest.mark.parametrize("has_lfs", [True, False])
def test_lfs_is_fetched_where_the_project_uses_it(has_lfs, init):
    Path("ml/.gitattributes").write_text("*.bin filter=lfs -text\n" if has_lfs else "*.bin binary\n")
    init("github")
    assert workflow()["jobs"]["check"]["steps"][0]["with"]["lfs"] is has_lfs


def test_dvc_pulls_before_each_job_that_reads_models(init):
    Path(".dvc").mkdir()
    Path(".dvc/config").write_text("[core]\n    remote = store\n['remote \"store\"']\n    url = s3://bucket/models\n")
    assert ["credentials of its remote" in init(platform) for platform in ("github", "gitlab")] == [True, True]
    pulls = {name for name, job in workflow()["jobs"].items() if "'dvc[s3]'" in job["steps"][:2][-1].get("run", "")}
    assert pulls == {"check", "simulate", "device"}
    assert read(".gitlab-ci.yml")["include"][0]["inputs"]["prepare"] == "pip install --quiet 'dvc[s3]' && dvc pull"


@pytest.mark.parametrize(("device", "needs_rack"), [("qemu-cortex-m55", False), ("serial:/dev/ttyACM0", True)])
def test_only_real_devices_need_the_rack(device, needs_rack, init, configure):
    configure(f"models: [{{path: ml/m.tflite, targets: [tflm], device: {{devices: ['{device}']}}}}]")
    assert ["register the runner" in init(platform) for platform in ("github", "gitlab")] == [needs_rack] * 2
    inputs = read(".gitlab-ci.yml")["include"][0]["inputs"]
    assert (inputs["device"], inputs["shards"]) == (needs_rack, 1)
    assert workflow()["jobs"]["simulate"]["strategy"]["matrix"]["shard"] == ["1/1"]
