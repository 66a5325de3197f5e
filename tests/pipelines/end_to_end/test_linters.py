import subprocess

import yaml

from support.needs import REPOSITORY, need_tool


def test_actionlint_accepts_the_workflows_and_their_use_of_the_action(project):
    need_tool("shellcheck")
    subprocess.run(["git", "init", "--quiet"], check=True)
    (project / ".github/workflows").mkdir(parents=True)
    (project / "action.yml").write_text((REPOSITORY / "action.yml").read_text())
    for source in (*REPOSITORY.glob("src/tflite_gate/ci/github-*"), *REPOSITORY.glob(".github/workflows/*")):
        (project / ".github/workflows" / source.name).write_text(source.read_text())
        # It checks the inputs only of an action that it can read.
        local = source.read_text().replace(f"YOUR_ORG/tflite-gate@{'0' * 40}", "./")
        (project / ".github/workflows" / f"local-{source.name}").write_text(local)
    subprocess.run([need_tool("actionlint")], check=True)


def test_shellcheck_accepts_the_scripts():
    steps = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]
    _, jobs = yaml.safe_load_all((REPOSITORY / "gitlab-ci-template.yml").read_text().replace("!reference ", ""))
    scripts = [step["run"] for step in steps if "run" in step] + [(REPOSITORY / ".ci/run").read_text()]
    scripts += [it for job in jobs.values() for it in job.get("before_script", []) if isinstance(it, str)]
    assert len(scripts) == 6
    for script in scripts:
        subprocess.run(
            [need_tool("shellcheck"), "--shell=bash", "--severity=warning", "-"], input=script, text=True, check=True
        )
