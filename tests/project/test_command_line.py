"""The commands read as one tool."""

import json
from argparse import ArgumentParser
from collections import defaultdict
from importlib import import_module
from pathlib import Path

from support.builder import dense
from support.repository import commit_all, git
from tflite_gate.cli.parser import COMMANDS


def test_help_starts_with_the_everyday_commands(cli):
    lines = cli("--help").out.splitlines()
    first = lines.index("every day:") + 1

    assert [line.split()[0] for line in lines[first : first + 3]] == ["init", "check", "fix"]
    assert set(COMMANDS) <= {line.split()[0] for line in lines if line}


def test_a_mistyped_command_gets_a_suggestion(cli):
    outcome = cli("chek")

    assert (outcome.code, "did you mean 'check'" in outcome.err) == (2, True)


def test_a_flag_means_the_same_in_every_command():
    meanings = defaultdict(set)
    for name in COMMANDS.keys() - {"ci"}:  # its options mirror the pipelines' inputs
        import_module(f"tflite_gate.cli.{name}").add_arguments(parser := ArgumentParser())
        for action in parser._actions:
            for flag in action.option_strings[-1:]:
                meanings[flag].add(action.help)

    # The first release gave these a meaning for each command, or they name what the command writes.
    assert {flag for flag, texts in meanings.items() if len(texts) > 1} == {"--config", "--force", "--name", "--output"}


def test_score_takes_a_target(cli, tmp_path):
    outcome = cli("score", dense().save(tmp_path / "net.tflite"), "--target", "gd32f407", "--format", "json")

    assert [target["name"] for target in json.loads(outcome.out)["models"][0]["targets"]] == ["gd32f407"]


def test_a_base_that_is_a_whole_hash_is_shortened_for_readers(cli):
    git("init")
    dense().save(Path("net.tflite"))
    commit_all()
    dense(seed=1).save(Path("net.tflite"))
    commit = Path(".git", Path(".git/HEAD").read_text().split()[1]).read_text().strip()

    text = cli("check", "--base", commit, "--format", "markdown").out

    assert (commit[:10] in text, commit in text) == (True, False)
