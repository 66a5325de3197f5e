"""The push hook on machines for which a runtime has no wheel."""

import platform
import re
import sys

import pytest
import yaml
from packaging.requirements import Requirement

from support.builder import dense
from support.needs import REPOSITORY


@pytest.mark.parametrize(("processor", "has_litert"), [("x86_64", False), ("arm64", True)])
def test_pip_is_not_asked_for_litert_on_an_intel_mac(processor, has_litert):
    (litert,) = re.findall(r'(?m)^sim = .*"(ai-edge-litert[^"]*)"', (REPOSITORY / "pyproject.toml").read_text())
    assert Requirement(litert).marker.evaluate({"sys_platform": "darwin", "platform_machine": processor}) == has_litert


@pytest.fixture
def push(cli, project, monkeypatch):
    dense().save(project / "m.tflite")
    _, hook = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    assert hook["verbose"]

    def on_a_mac(processor, absent):
        monkeypatch.setattr(platform, "system", lambda: "Darwin")
        monkeypatch.setattr(platform, "machine", lambda: processor)
        monkeypatch.setitem(sys.modules, absent, None)
        return cli(*hook["entry"].split()[1:])

    return on_a_mac


def test_an_intel_mac_is_told_what_did_not_run(push, configure, cli):
    configure("models: [{path: m.tflite, targets: [litert, android], kernels: gpu}]")
    outcome = push("x86_64", "ai_edge_litert")
    assert (outcome.code, "skipped simulation: litert has no wheel for macOS on x86_64" in outcome.out) == (0, True)
    by_hand = cli("simulate")
    assert (by_hand.code, "on an Intel Mac, use --docker" in by_hand.err) == (2, True)


def test_the_runtimes_that_a_machine_has_still_judge(push, configure):
    configure("models: [{path: m.tflite, targets: [litert, tflm]}]")
    outcome = push("arm64", "tflite_micro")
    assert (outcome.code, "golden-missing" in outcome.out, "tflm has no wheel" in outcome.out) == (1, True, True)
