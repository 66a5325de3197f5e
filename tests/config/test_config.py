import pytest

from support.builder import dense
from support.jobs import all_jobs
from tflite_gate.core.units import parse_size


@pytest.fixture(autouse=True)
def model(project):
    return dense().save(project / "models/a.tflite")


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("80KiB", 81920),
        ("80 kB", 80000),
        ("80KB", 81920),
        ("80k", 81920),
        ("1.5 MiB", 1572864),
        ("2M", 2097152),
        ("4096", 4096),
        ("512 bytes", 512),
        ("0x1B", 27),
        ("1e3", 1000),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


def test_values_read_as_people_mean_them(configure):
    configure("""
        models:
          - path: models/a.tflite
            targets: [litert@2.10]
            arena: 80 kB
            noise: 5 %
            tolerance: {atol: 1e-4, mismatch_ratio: 2%}
    """)
    (job,) = all_jobs()
    assert (job.settings.arena, job.settings.noise, job.settings.targets) == (80000, 0.05, ("litert@2.10",))
    assert (job.settings.tolerance.atol, job.settings.tolerance.mismatch_ratio) == (0.0001, 0.02)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modles: []", ":1: unknown key 'modles'; did you mean 'models'?"),
        ("models:\n  - path: a\n    tolerence: {}", ":3: unknown key 'tolerence'; did you mean 'tolerance'?"),
        ("defaults:\n  tolerance:\n    rtoll: 1", ":3: unknown key 'rtoll'; did you mean 'rtol'?"),
        ("defaults:\n  targets: [tflmm]", ":2: unknown target 'tflmm'; did you mean 'tflm'?"),
        ("defaults:\n  targets: []", ":2: 'targets' is empty"),
        ("defaults:\n  rules: {quant-scal: ignore}", ":2: unknown rule 'quant-scal'; did you mean 'quant-scale'?"),
        ("defaults:\n  rules: {quant-scale: warn}", ":2: unknown severity 'warn'; did you mean 'warning'?"),
        ("defaults:\n  arena: lots", ":2: 'lots' is not a size"),
        ("defaults:\n  arena: -1KiB", ":2: '-1KiB' is a negative size"),
        ("defaults:\n  arena:", ":2: expected a single value, found nothing; to remove a key's value, write 'unset'"),
        ("defaults:\n  encoding: klingon", ":2: 'klingon' is not a text encoding; give Python's name for it"),
        ("defaults:\n  encoding: base64", ":2: 'base64' is not a text encoding"),
        ("defaults:\n  encoding: unicode_escape", ":2: 'unicode_escape' is not a text encoding"),
        ("exclude: {a: b}", ":1: expected a single value, found a mapping"),
        ("defaults:\n  labels: {keyword: none}", ":2: unknown key 'keyword'"),
        ("defaults:\n  noise: 0,03", ":2: '0,03' is not a number; write decimals with a point"),
        ("defaults:\n  tolerance: {mismatch_ratio: 2}", "for a percentage write 2%"),
        ("defaults:\n  threads: 999999999999", ":2: '999999999999' is too large; the most is 256"),
        ("defaults:\n  random_cases: 100001", ":2: '100001' is too large; the most is 100000"),
        ("defaults:\n  input_range: [1, 0]", ":2: expected a range"),
        ("defaults:\n  seed: 1\n  seed: 2", ":3: 'seed' is already set on line 2"),
        ("tolerance: {}", ":1: 'tolerance' belongs under 'defaults:'"),
        ("targets: [tflm]", ":1: here 'targets' defines new ones"),
        ("models:\n  - arena: 1K", ":2: this model has no 'path'"),
        ("models:\n\t- a", ":2: not valid YAML: a tab"),
        ("models:\n  - path: *.tflite", "put quotes around a glob"),
        ("models:\n  - a\n  - models/*.tflit", ":2: 'a' matches no file"),
        ("models:\n  - models/*.tflit", ":2: 'models/*.tflit' matches no file"),
        ("models: ['**/**/**/**/a']", ":1: a glob may have ** at most 3 times"),
        ("- a", ":1: expected a mapping"),
        ("defaults:\n  seed:\xa01\n  noise: 0", ":2: a no-break or full-width space"),
        ("defaults:\n\u3000seed: 1", ":2: a no-break or full-width space"),
        ("defaults:\n  seed\uff1a1", ":2: a full-width colon"),
        ("```yaml\nmodels: [a]\n```", ":1: remove this Markdown fence"),
        ("a: " + "[" * 5000, "nested too deeply"),
    ],
)
def test_errors_give_file_line_and_the_nearest_key(text, message, configure, cli):
    configure(text)
    outcome = cli("check")
    assert outcome.code == 2
    assert outcome.err.startswith("tflite-gate: error: .tflite-gate.yaml:")
    assert message in outcome.err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("device: {latency_rise: 200%}", "'200%' is too large; the most is 100%"),
        ("device: {latency_rise: 20}", "'20' is too large; the most is 1; for a percentage write 20%"),
        ("device: {latency_rise: 200}", "'200' is too large; the most is 1"),
        ("metrics: {top-1: {min: 101 %}}", "'101 %' is too large; the most is 100%"),
        ("score: {runs: 2000000}", "'2000000' is too large; the most is 1000000"),
        ("score: 0.85", "'0.85' would pass almost any model: a score is 0 to 100, so write 85"),
        ("score: 0.005", "'0.005' would pass almost any model: a score is 0 to 100"),
        ("score: 1%", "'1%' would pass almost any model: a score is 0 to 100"),
    ],
)
def test_an_error_suggests_only_a_value_that_is_valid(setting, message, configure, cli):
    configure(f"defaults: {{{setting}}}")
    assert cli("check").err == f"tflite-gate: error: .tflite-gate.yaml:1: {message}\n"


@pytest.mark.parametrize("encoding", ["shift_jis", "Big5", "utf-16"])
def test_an_encoding_goes_by_pythons_name(encoding, configure):
    configure(f"defaults: {{encoding: {encoding}}}")
    assert [job.settings.encoding for job in all_jobs()] == [encoding]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(encoding, project):
    text = "# 模型\r\nmodels:\r\n  - path: models\\a.tflite\r\n    arena: 1KiB\r\n"
    (project / ".tflite-gate.yaml").write_bytes(text.encode(encoding))
    assert [job.settings.arena for job in all_jobs()] == [1024]


def test_later_entries_refine_earlier_ones_and_anchors_merge(project, configure):
    dense().save(project / "models/deep/b.tflite")
    configure("""
        defaults: &shared
          tolerance: {atol: 1}
          seed: 7
        models:
          - path: "models/**/*.tflite"
            tolerance: {rtol: 0.5}
          - <<: *shared
            path: ./models/a.tflite
            seed: 8
    """)
    a, b = (job.settings for job in all_jobs())
    assert (a.seed, b.seed) == (8, 7)
    assert (a.tolerance.atol, a.tolerance.rtol) == (b.tolerance.atol, b.tolerance.rtol) == (1, 0.5)


def test_the_config_is_found_from_a_subfolder(project, configure, monkeypatch, gate):
    configure("models: [{path: models/a.tflite, targets: tflm}]")
    monkeypatch.chdir(project / "models")
    for arguments in ([], ["a.tflite"]):
        model = gate("check", *arguments).model
        assert (model["path"], model["targets"][0]["name"]) == ("a.tflite", "tflm")


def test_a_config_among_the_paths_stands_for_its_models_once(project, configure, gate):
    dense().save(project / "models/b.tflite")
    configure("models: [models/*.tflite]")
    models = gate("check", ".tflite-gate.yaml", "./models/b.tflite").json["models"]
    assert [model["path"].replace("\\", "/") for model in models] == ["./models/b.tflite", "models/a.tflite"]


def test_rules_are_ignored_or_ranked_anew_for_each_model(project, configure, gate):
    broken = dense("int8")
    broken.main.tensor([1], "int8", scale=1, zero_point=200)
    for name in ("strict", "lenient", "silent"):
        broken.save(project / f"{name}.tflite")
    configure("""
        models:
          - strict.tflite
          - {path: lenient.tflite, rules: {quant-zero-point: warning}}
          - {path: silent.tflite, rules: {quant-zero-point: ignore}}
    """)
    strict, lenient, silent = gate("check").json["models"]
    assert [model["status"] for model in (strict, lenient, silent)] == ["fail", "pass", "pass"]
    assert [finding["severity"] for finding in lenient["findings"]] == ["warning"]
    assert (silent["findings"], silent["skipped"][-1]["check"]) == ([], "quant-zero-point")
    assert [model["status"] for model in gate("check", "--strict").json["models"]] == ["fail", "fail", "pass"]


def test_no_models_is_an_error_not_a_pass(model, gate):
    model.unlink()
    outcome = gate("check")
    assert (outcome.code, outcome.json["status"]) == (2, "error")
