import json
import re
from contextlib import suppress

import pytest
import yaml
from jsonschema import Draft7Validator

from json_schemas import FOLDER, documents
from manual import pages
from support.needs import REPOSITORY
from support.reports import SAMPLE, filled
from tflite_gate.checks import all_rules
from tflite_gate.core.errors import GateError
from tflite_gate.project.loader import parse_project
from tflite_gate.project.settings import Settings
from tflite_gate.reports import render

CONFIG, REPORT = (json.loads((FOLDER / f"{name}.schema.json").read_bytes()) for name in ("config", "report"))
UNKNOWN = "no-such-name"


def problems(schema, document):
    return [f"{error.json_path}: {error.message}" for error in Draft7Validator(schema).iter_errors(document)]


def load(config):
    return parse_project(json.dumps(config).encode(), "config.yaml", "config.yaml", all_rules)


def test_the_schemas_and_the_generated_pages_are_current():
    Draft7Validator.check_schema(CONFIG)
    Draft7Validator.check_schema(REPORT)
    for path, text in (documents() | pages()).items():
        is_current = path.read_text(encoding="utf-8") == text
        assert is_current, f"{path.name} is out of date: run `make docs`"


def choices(schema, place):
    """Each list of keys or names in the schema, with a config that has an unknown one in its place."""
    if "$ref" in schema:
        schema = CONFIG["definitions"][schema["$ref"].rpartition("/")[2]]
    for part in schema.get("anyOf", []) + schema.get("allOf", []):
        yield from choices(part, place)
    if "enum" in schema and "yes" not in schema["enum"]:
        yield set(schema["enum"]), place(UNKNOWN)
    others = schema.get("additionalProperties")
    if others is False:
        yield set(schema["properties"]), place({UNKNOWN: 1})
    elif others:
        yield from choices(others, lambda value: place({"10": value}))
    for key, part in schema.get("properties", {}).items():
        yield from choices(part, lambda value, key=key: place({key: value}))


def test_the_keys_and_choices_are_the_loaders(monkeypatch):
    """The loader's complaint about an unknown name comes with all the names that it takes there."""
    offered = []
    monkeypatch.setattr("tflite_gate.project.values.suggestion", lambda word, names: offered.append(set(names)))
    found = list(choices(CONFIG, lambda value: value))
    assert len(found) > 100
    for names, config in found:
        offered.clear()
        with suppress(GateError):
            load(config)
        assert offered == [names], config


def test_the_schema_has_the_top_level_keys():
    assert problems(CONFIG, {"exclude": ["third_party", "*.cc"], "defaults": {"encoding": "big5"}}) == []


def documented_configs():
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]:
        for block in re.findall(r"^```yaml\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
            config = next(yaml.safe_load_all(block))
            if isinstance(config, dict) and config.keys() & CONFIG["properties"].keys():
                yield config
            elif isinstance(config, dict) and config.keys() <= {"path", *Settings.declared}:
                yield {"defaults": config}
    for folder in ("examples", "ci"):
        yield from (yaml.safe_load(path.read_bytes()) for path in REPOSITORY.glob(f"{folder}/**/.tflite-gate.yaml"))


def test_every_config_of_the_docs_and_examples_is_valid():
    configs = list(documented_configs())
    assert len(configs) > 10
    assert [problem for config in configs for problem in problems(CONFIG, config)] == []


@pytest.mark.parametrize(
    ("settings", "is_valid"),
    [
        ({"arena": "80 kB", "memory_limit": "0x14000", "tolerance": {"atol": "1e-4", "rtol": "1%"}}, True),
        ({"score": True, "growth": {"flash": "5%", "macs": "1.5M"}, "device": None}, True),
        ({"score": 90, "metrics": ["top-3", "mine:f"], "snr": "10dB", "csv": {"delimiter": ";"}}, True),
        ({"metrics": {"top-3": {"min": "9%"}, "mine:f": {"better": "lower"}, "mse": None}}, True),
        ({"arena": "large"}, False),
        ({"threads": 0}, False),
        ({"noise": 3}, False),
        ({"input_range": [1]}, False),
        ({"metrics": {"mse": {"min": 1}}}, False),
        ({"arena": "unset", "device": "unset", "rules": {"io-contract": "unset"}, "threads": "unset"}, True),
        ({"metrics": {"top-3": "unset", "top-1": {"min": "unset", "at_snr": {"10": "unset"}}}}, True),
        ({"arena": None}, False),
        ({"snr": ["unset"]}, False),
        ({"score": 900}, False),
        ({"growth": {"flash": -1}}, False),
        ({"metrics": {"top-1": {"min": 95}}}, False),
        ({"device": {"latency_budget": "soon"}}, False),
    ],
)
def test_schema_and_loader_agree_on_values(settings, is_valid):
    config, is_loaded = {"defaults": settings}, False
    with suppress(GateError):
        is_loaded = bool(load(config).settings("m.tflite"))
    assert (is_loaded, not problems(CONFIG, config)) == (is_valid, is_valid)


def test_reports_of_every_tier_are_valid(pipeline, gate):
    files = [SAMPLE, *pipeline.glob("*.json")]
    reports = [json.loads(path.read_bytes()) for path in files]
    with_no_model = gate("check")
    assert with_no_model.code == 2
    reports += [gate("report", "merge", *files).json, with_no_model.json, json.loads(render(filled("word"), "json"))]
    assert [problem for report in reports for problem in problems(REPORT, report)] == []
    reports[0]["models"][0]["devices"][0]["latency_ms"]["p95"] = "slow"
    assert len(problems(REPORT, reports[0])) == 1
