import pytest

from support.apps import read, shipped
from tflite_gate.project.products import cocoapods, flutter, npm, pip
from tflite_gate.project.products.constraints import parse_range, parse_version
from tflite_gate.project.products.facts import Sources
from tflite_gate.project.products.toml import strings
from tflite_gate.project.tree import WORK_TREE
from tflite_gate.targets import libraries
from tflite_gate.targets.releases import nearest_release

NATIVE = {"android/app/build.gradle": "", "ios/Podfile": ""}


@pytest.mark.parametrize(
    ("text", "lowest", "too_high"),
    [
        ("2.14", "2.14.0", "2.14.1"),
        ("==2.5.0.post1", "2.5.0", "2.5.1"),
        ("2.14.*", "2.14.0", "2.15.0"),
        ("1.x", "1.0.0", "2.0.0"),
        ("^0.10.1", "0.10.1", "0.11.0"),
        ("^1.2.0", "1.2.0", "2.0.0"),
        ("~1.2.0", "1.2.0", "1.3.0"),
        ("~> 2.14", "2.14.0", "3.0.0"),
        ("~=2.14.0", "2.14.0", "2.15.0"),
        (">= 2.9, != 2.10, < 2.15", "2.9.0", "2.15.0"),
        (">1.0.0 <=1.4.0", "1.0.1", "1.4.1"),
        ("1.2.0 - 1.4.0", "1.2.0", "1.4.1"),
        ("^1.0.0 || ^2.0.0", "2.0.0", "3.0.0"),
        ("(,2.15)", "0", "2.15.0"),
        ("[2.14.0]", "2.14.0", "2.14.1"),
    ],
)
def test_ranges(text, lowest, too_high):
    found = parse_range(text)
    assert (found.low, found.high) == (parse_version(lowest), parse_version(too_high))


def test_toml_strings_are_those_of_tomllib():
    tomllib = pytest.importorskip("tomllib")
    text = """
        top = 'a # b'  # "no"
        [tool."poetry".dependencies]
        n = 3
        dotted.key = "x\\"y"
        inline = { a = "1", b = { c = "2" }, d = ["3", "4"], e = true, f = "5" }
        several = [
          { version = "6" },  # it's
          { version = "7" },
        ]
        [[last]]
        x = "8"
    """

    def leaves(value, key):
        if isinstance(value, dict):
            return [leaf for name, it in value.items() for leaf in leaves(it, (*key, name))]
        if isinstance(value, list):
            return [leaf for it in value for leaf in leaves(it, key)]
        return [(key, value)] if isinstance(value, str) else []

    assert [it[:2] for it in strings(text, "a.toml", Sources(WORK_TREE))] == leaves(tomllib.loads(text), ())


def test_the_tables_are_in_order_and_name_what_is_known():
    tables = (*libraries.MAVEN.values(), *libraries.PODS.values(), *libraries.RUNTIME_WHEELS.values())
    holds = [library.holds for library in tables if library]
    brings = [table for plugin in libraries.PLUGINS.values() for table in plugin.values()]
    for table in holds + brings:
        assert list(table) == sorted(table, key=parse_version)
    for release in (row for table in holds for row in table.values() if row):
        assert not nearest_release(*release.split("@")).is_stand_in
    for row in (row for table in brings for row in table.values() if row):
        assert all(libraries.find_library(it.split()[0]) for it in row.split(", "))


@pytest.mark.parametrize(
    ("lines", "lock", "expected"),
    [
        ("pod 'TensorFlowLiteSwift', '2.14.0' # not '2.17.0'", "", "ios TFLite 2.14"),
        ("pod('TensorFlowLiteObjC/Metal', '~> 2.14.0')", "", "ios TFLite 2.14"),
        ("pod 'TensorFlowLiteSwift', '>= 2.9', '< 2.15',\n :subspecs => ['CoreML', 'Metal']", "", "ios TFLite 2.14"),
        ("v = '2.14.0'.freeze\npod 'TensorFlowLiteC', v", "", "ios TFLite 2.14"),
        ('$v = "2.14.0"\npod "TensorFlowLiteC", "~> #{$v}"', "", "ios TFLite 2.14"),
        ("pod 'TensorFlowLiteSwift'", "", "ios TFLite 2.17"),
        ("pod 'TensorFlowLiteSwift'", "TensorFlowLiteSwift (2.6.0):", "ios TFLite 2.6"),
        ("pod 'TensorFlowLiteSwift/Core', '~> 2.3'", "TensorFlowLiteSwift/Core (2.6.0):", "ios TFLite 2.6"),
        ("pod 'TensorFlowLiteSwift', '~> 2.14.0'", "TensorFlowLiteSwift (2.6.0):", "ios TFLite 2.14"),
        ("pod 'AWrapper'", "TensorFlowLiteC (2.6.0)", "ios TFLite 2.6"),
        ("pod 'TensorFlowLiteC', '2.9.1'\npod 'TensorFlowLiteSelectTfOps'", "", "ios TFLite 2.9 has_flex"),
        ("pod 'TensorFlowLiteTaskVision', '0.4.3'", "", "ios TFLite 2.11 task-library"),
        ("pod 'MediaPipeTasksVision', '0.10.14'", "", "ios TFLite 2.17 mediapipe"),
        ("pod 'TensorFlowLiteSwift', '~> 0.0.1-nightly'", "", "ios release?"),
        ("pod 'TensorFlowLiteSwift', :path => '../mine'", "", "ios release?"),
        ("pod 'TensorFlowLiteSwift', ENV['V']", "", "ios release?"),
        ("target 'AppTests' do\npod 'TensorFlowLiteC'\nend\npod 'TensorFlowLiteC', '2.9.1'", "", "ios TFLite 2.9"),
        ("=begin\npod 'TensorFlowLiteC'\n=end\n# pod 'TensorFlowLiteC'", "", None),
    ],
)
def test_podfiles(lines, lock, expected):
    files = {"Podfile": f"target 'App' do\n{lines}\nend", "Podfile.lock": f"PODS:\n  - Other (1.0)\n  - {lock}\n"}
    assert shipped(cocoapods, files) == ([expected] if expected else [])


def pubspec(entry):
    return {
        "pubspec.yaml": f"name: app\ndependencies:\n  flutter:\n    sdk: flutter\n  {entry}\n  z: ^9.0.0\nflutter:\n"
    }


def pub_lock(name, version):
    entry = f'  {name}:\n    description:\n      name: {name}\n    source: hosted\n    version: "{version}"\n'
    return {"pubspec.lock": f'packages:\n{entry}  z:\n    version: "9.0.0"\n'}


@pytest.mark.parametrize(
    ("entry", "android", "ios"),
    [
        ("tflite_flutter: ^0.11.0\t# inference", "TFLite 2.11", "TFLite 2.12"),
        ("tflite_flutter: '>=0.10.0 <0.10.4'", "TFLite 2.12", "TFLite 2.12"),
        ("tflite_flutter:", "LiteRT 1.4.0", "TFLite 2.12"),
        ("tflite_flutter:\n    hosted: https://example.org\n    version: 0.12.0", "TFLite 2.12", "TFLite 2.12"),
        ("tflite_flutter: ^0.12.0\ndependency_overrides:\n  tflite_flutter: 0.11.0", "TFLite 2.11", "TFLite 2.12"),
        ("tflite_flutter: ^0.9.0", "release?", "release?"),
        ("tflite_flutter: ^7.0.0", "release?", "release?"),
        ("tflite_flutter:\n    git:\n      url: https://example.org/fork\n      path: a", "release?", "release?"),
        ("tflite: ^1.1.2", "TFLite 2.17", "TFLite 2.17"),
        ("flutter_litert: ^3.8.0", "LiteRT 1.4.0", "TFLite 2.20"),
    ],
)
def test_pubspecs(entry, android, ios):
    assert shipped(flutter, pubspec(entry) | NATIVE) == [f"android {android}", f"ios {ios}"]


def test_a_pubspec_in_flow_style():
    files = {"pubspec.yaml": "name: a\ndependencies: {flutter: {sdk: flutter},\n  tflite_flutter: ^0.11.0}\n"}
    assert shipped(flutter, files) == ["android TFLite 2.11"]


@pytest.mark.parametrize("entry", ["tflite_flutter: ^0.10.0", "a_helper: any"])
def test_pubspec_lock_gives_the_version(entry):
    (product,) = read(flutter, pubspec(entry) | pub_lock("tflite_flutter", "0.10.1"))
    assert str(product.traits["release"]) == "tflite_flutter 0.10.1 with tensorflow-lite 2.12.0 (pubspec.lock:6)"


def test_the_native_projects_have_their_say():
    native = {
        "android/app/build.gradle.kts": """dependencies {
            implementation("org.tensorflow:tensorflow-lite:2.16.1")
            implementation("org.tensorflow:tensorflow-lite-select-tf-ops:2.16.1")
        }""",
        "ios/Podfile": "",
        "ios/Podfile.lock": "PODS:\n  - TensorFlowLiteC (2.4.0)\n",
    }
    assert shipped(flutter, pubspec("tflite_flutter: 0.9.0") | {"ios/Podfile": ""} | native)[1] == "ios TFLite 2.4"
    assert shipped(flutter, pubspec("tflite_flutter: 0.11.0")) == ["android TFLite 2.16 has_flex", "ios TFLite 2.12"]


def test_an_ios_folder_that_was_never_built_is_named():
    files = pubspec("tflite_flutter: 0.11.0") | {"android/app/build.gradle": "", "ios/Runner/Info.plist": ""}
    assert shipped(flutter, files) == ["android TFLite 2.11 platform?"]


def test_a_copy_of_a_plug_in_is_read():
    copy = {
        "mine/android/build.gradle": """dependencies {
            compile 'org.tensorflow:tensorflow-lite:2.8.0', 'org.tensorflow:tensorflow-lite-gpu:2.8.0'
        }""",
        "mine/ios/tflite.podspec": "Pod::Spec.new do |s|\n s.dependency 'TensorFlowLiteC', '2.7.0'\nend",
    }
    files = pubspec("tflite:\n    path: ./mine") | NATIVE | copy
    assert shipped(flutter, files) == ["android TFLite 2.8", "ios TFLite 2.7"]


FAST = "react-native-fast-tflite"


def package_json(version):
    return {
        "package.json": f"""{{
          "name": "{FAST}-demo", "expo": {{"dependencies": {{"{FAST}": "0.3.1"}}}},
          "dependencies" : {{"react": "18", "{FAST}": "{version}"}},
          "peerDependencies": {{"{FAST}": "2.0.0"}}
        }}"""
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("package-lock.json", f'{{"packages": {{\n"node_modules/{FAST}": {{\n"version": "1.3.0",\n"a": 1}}}}}}'),
        ("package-lock.json", f'{{"dependencies": {{\n"{FAST}": {{\n"version": "1.3.0"}}}}}}'),
        ("yarn.lock", f'# v1\n\n{FAST}@^1.2.0:\n  version "1.3.0"\n'),
        ("yarn.lock", f'# berry\n\n"{FAST}@npm:^1.2.0":\n  version: 1.3.0\n'),
        ("pnpm-lock.yaml", f"packages:\n\n  {FAST}@1.3.0:\n    resolution: x\n"),
        ("bun.lock", f'{{\n"{FAST}": ["{FAST}@1.3.0", ""]}}'),
    ],
)
def test_javascript_locks(name, text):
    assert shipped(npm, package_json("^1.2.0") | {name: text}) == ["android TFLite 2.12", "ios TFLite 2.16"]


@pytest.mark.parametrize(
    ("version", "android"), [("^1.2.0", "LiteRT 1.0.1"), ("~1.4.0", "TFLite 2.16"), ("github:me/fork", "release?")]
)
def test_package_json(version, android):
    assert shipped(npm, package_json(version) | {"android/app/build.gradle": ""}) == [f"android {android}"]


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "numpy\n# tflite-runtime==2.5.0\ntflite_runtime==2.13.0  # for the Pi"},
        {"requirements.txt": "tflite-runtime == 2.13.0 ; platform_machine == 'armv7l'\ntensorflow==2.17.0"},
        {"requirements.txt": "tflite-runtime==2.13.0 \\\n    --hash=sha256:00"},
        {"requirements.txt": "TFLite-Runtime>=2.9,<2.14"},
        {"requirements.txt": "https://example.org/tflite_runtime-2.13.0-cp39-cp39-linux_armv7l.whl"},
        {"requirements.txt": "tflite-runtime @ file:///w/tflite_runtime-2.13.0-cp39-cp39-linux_armv7l.whl"},
        {"requirements.txt": "-r more/base.txt", "more/base.txt": "-r ../requirements.txt\ntflite-runtime~=2.13.0"},
        {"requirements.txt": "-c pins.txt\ntflite-runtime", "pins.txt": "tflite-runtime==2.13.0\nmediapipe==0.10.9"},
        {"requirements.txt": "tensorflow[and-cuda]==2.13.1\ntensorflow-hub==0.16.1"},
        {"requirements.txt": "numpy\r\ntflite-runtime==2.13.0\r\n".encode("utf-16")},
        {"environment.yml": "dependencies:\n  - conda-forge::tensorflow=2.13.1=cpu_py311"},
        {"environment.yml": "dependencies:\n  - pip:\n    - 'tflite-runtime==2.13.0'"},
        {"pyproject.toml": '[project]\ndependencies = [\n "tflite-runtime==2.13.0",\n]\nkeywords = ["tensorflow"]'},
        {"pyproject.toml": '[project.optional-dependencies]\npi = ["tflite-runtime<2.14"]\ndev = ["ai-edge-litert"]'},
        {"pyproject.toml": '[tool.poetry.dependencies]\ntflite-runtime = {version = "~2.13", platform = "linux"}'},
        {
            "pyproject.toml": '[tool.poetry.dependencies]\ntflite-runtime = "^2.9"',
            "poetry.lock": '[[package]]\nname = "tflite-runtime"\nversion = "2.13.0"',
        },
        {
            "Pipfile": '[packages]\ntflite-runtime = "*"\n[dev-packages]\nai-edge-litert = "*"',
            "Pipfile.lock": '{"default": {"tflite-runtime": {\n"hashes": [],\n"version": "==2.13.0"}}}',
        },
    ],
)
def test_python_requirements(files):
    assert shipped(pip, files) == ["litert TFLite 2.13 has_xnnpack"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ai-edge-litert==2.1.0", ["litert LiteRT 2.1.0 has_xnnpack"]),
        ("tensorflow==2.1.0", ["litert TFLite 2.1 has_xnnpack"]),
        ("tensorflow==2.30.0", ["litert LiteRT 2.4.1 has_xnnpack"]),
        ("mediapipe==0.10.14", ["litert TFLite 2.17 mediapipe has_xnnpack"]),
        ("mediapipe==0.10.14\ntensorflow==2.9.0", ["litert TFLite 2.9 has_xnnpack task_api?"]),
        (
            "tflite-runtime\nai-edge-litert==1.2.0",
            ["litert TFLite 2.14 has_xnnpack", "litert LiteRT 1.2.0 has_xnnpack"],
        ),
        ("tflite-runtime @ git+https://example.org/fork", ["litert has_xnnpack release?"]),
        ("numpy\ntflite==2.18.0", []),
    ],
)
def test_python_packages(text, expected):
    assert shipped(pip, {"requirements.txt": text}) == expected


def test_tensorflow_may_be_only_the_converter():
    (product,) = read(pip, {"requirements.txt": "tensorflow==2.13.0"})
    assert "only the converter" in product.traits["release"].words


@pytest.mark.parametrize(
    ("reader", "files"), [(flutter, pubspec("flutter_litert: ^3.8.0")), (pip, {"requirements.txt": "mediapipe"})]
)
def test_a_library_brings_its_custom_operators(reader, files):
    (product,) = read(reader, files)
    assert "Convolution2DTransposeBias" in product.traits["custom_operators"].value
