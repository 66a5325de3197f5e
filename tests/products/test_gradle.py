import os

import pytest

from support.apps import read, shipped
from tflite_gate.project.products import gradle
from tflite_gate.project.products.facts import Sources
from tflite_gate.project.tree import WORK_TREE

TFLITE = "org.tensorflow:tensorflow-lite"
LITERT = "com.google.ai.edge.litert:litert"
CATALOG = "gradle/libs.versions.toml"


def app(dependencies, before="", files=()):
    return {
        "app/build.gradle": f"{before}\ndependencies {{\n{dependencies}\n}}\n",
        "settings.gradle": "",
        **dict(files),
    }


def linking(*coordinates):
    return app("\n".join(f"implementation '{it}'" for it in coordinates))


@pytest.mark.parametrize(
    "line",
    [
        f"implementation '{TFLITE}:2.14.0'",
        f'implementation("{TFLITE}:2.14.0")',
        f'api (\n  "{TFLITE}:2.14.0",\n)',
        f"compile 'a:b:1',\n  '{TFLITE}:2.14.0@aar'",
        f"implementation 'a:b:1'; runtimeOnly('{TFLITE}:2.14.0') {{ changing = true }}",
        "implementation group: 'org.tensorflow', name: 'tensorflow-lite', version: '2.14.0'",
        'implementation(name = "tensorflow-lite", version = "2.14.0", group = "org.tensorflow")',
        f'add("implementation", "{TFLITE}:2.14.0")',
        f'"releaseImplementation"("{TFLITE}:2.14.0")',
        f"// it's not '{TFLITE}:2.17.0'\nimplementation '{TFLITE}:2.14.0' // see https://example.org",
        f"/* implementation '{TFLITE}:2.17.0'\n */ implementation 'a/*:b'\nimplementation '{TFLITE}:2.14.0'",
        f"implementation '{TFLITE}:2.14.0'\nandroidTestImplementation '{TFLITE}:2.17.0'",
        f"implementation '{TFLITE}:2.14.0'\ntestImplementation '{TFLITE}-select-tf-ops:2.14.0'",
        f"implementation '{TFLITE}:2.14.0'\ndebugImplementation '{TFLITE}:2.17.0'\ncompileOnly '{TFLITE}:2.17.0'",
        f"implementation '{TFLITE}:2.14.0'\nimplementation '{TFLITE}:2.9.0'",
        f"implementation '{TFLITE}:2.14.0!!'\nimplementation '{TFLITE}:2.16.1'",
        f"implementation('{TFLITE}') {{ version {{ strictly '2.14.0' }} }}\nimplementation '{TFLITE}:2.16.1'",
        f"implementation('{TFLITE}:2.14.0') {{ force = true }}\nimplementation '{TFLITE}:2.16.1'",
        f"implementation '{TFLITE}:2.9.0'\nconstraints {{ implementation '{TFLITE}:2.14.0' }}",
        f"implementation '{TFLITE}:2.14.+'",
        f"implementation '{TFLITE}:[2.9, 2.15)'",
        f"implementation '{TFLITE}:]2.9,2.14.0]'",
        "implementation files('libs/tensorflow-lite-2.14.0.aar')",
        "implementation(name: 'tensorflow-lite-2.14.0', ext: 'aar')",
    ],
)
def test_notations(line):
    assert shipped(gradle, app(line)) == ["android TFLite 2.14"]


@pytest.mark.parametrize(
    ("version", "before", "files"),
    [
        ("$v", "def v = '2.14.0'", {}),
        ("${v}", 'val v: String = "2.14.0"', {}),
        ('" + v + "', "ext.v = '2.14.0'", {}),
        ("$v", 'val v by extra("2.14.0")', {}),
        ("$v", "def minor = '14'\ndef v = \"2.${minor}.0\"", {}),
        ("$v", "val v: String by project", {"gradle.properties": "#v=2.1.0\nv = 2.14.0"}),
        ('${property("tflite.version")}', "", {"gradle.properties": "tflite.version=2.14.0"}),
        ("$v", "def v = findProperty('other') ?: '2.14.0'", {}),
        ("$v", "def v = project.hasProperty('other') ? other : '2.14.0'", {}),
        ("$rootProject.ext.v", "", {"build.gradle": "buildscript {\n ext {\n v = '2.14.0'\n }\n}"}),
        ("$v", "def v = '2.14.0'", {"build.gradle": "ext.v = '2.9.0'"}),
        ('${rootProject.extra["v"]}', "", {"build.gradle.kts": 'extra["v"] = "2.14.0"'}),
        ("$v", "", {"build.gradle.kts": 'extra.apply { set("v", "2.14.0") }'}),
        ("$versions.tflite", "", {"build.gradle": "ext.versions = [\n a: '1',\n 'tflite': '2.14.0',\n]"}),
        ("${all['v']}", "", {"build.gradle": "apply from: 'all.gradle'", "all.gradle": "ext { all = [v: '2.14.0'] }"}),
        ("$v", 'apply(from = "$rootDir/gradle/v.gradle")', {"gradle/v.gradle": "ext.v = '2.14.0'"}),
        ("${libs.versions.tf.lite.get()}", "", {CATALOG: '[versions]\ntf-lite = "2.14.0"'}),
        (
            "${Versions.tflite}",
            "",
            {
                "buildSrc/build.gradle.kts": "",
                "buildSrc/src/main/kotlin/V.kt": 'object Versions {\n const val tflite = "2.14.0"\n}\n'
                'object Old {\n const val tflite = "2.3.0"\n}',
            },
        ),
    ],
)
def test_variables(version, before, files):
    assert shipped(gradle, app(f'implementation("{TFLITE}:{version}")', before, files=files)) == ["android TFLite 2.14"]


@pytest.mark.parametrize(
    "entry",
    [
        f'"{TFLITE}:2.14.0"',
        f'{{ module = "{TFLITE}", version.ref = "tf_lite" }} # "comment"',
        "{group='org.tensorflow',name='tensorflow-lite',version='2.14.0'}",
        f'{{ module = "{TFLITE}", version = {{ strictly = "[2.9,2.17)", prefer = "2.14.0" }} }}',
        f'{{ module = "{TFLITE}", version = {{ ref = "tf_lite" }} }}',
    ],
)
@pytest.mark.parametrize("accessor", ["libs.tensorflow.lite", "libs.bundles.ml"])
def test_catalogs(entry, accessor):
    catalog = f"""
        [versions]
        tf_lite = "2.14.0"
        [libraries]
        tensorflow-lite = {entry}
        unused = "{TFLITE}-select-tf-ops:2.16.1"
        other = "a:b:1"
        [bundles]
        ml = [
          "other",
          "tensorflow-lite",
        ]
    """
    assert shipped(gradle, app(f"implementation({accessor})", files={CATALOG: catalog})) == ["android TFLite 2.14"]


def test_a_fact_points_at_the_version_and_its_files_are_consulted():
    catalog = f'[versions]\nv = "2.14.0"\n[libraries]\nlite = {{ module = "{TFLITE}", version.ref = "v" }}'
    sources = Sources(WORK_TREE)
    (product,) = read(gradle, app("implementation libs.lite", files={CATALOG: catalog}), sources)
    assert str(product.traits["release"]) == f"tensorflow-lite 2.14.0 ({CATALOG}:2)"
    assert os.path.abspath(CATALOG) in sources.consulted


@pytest.mark.parametrize(
    ("coordinates", "expected"),
    [
        ([f"{TFLITE}:2.3.0"], "android TFLite 2.3"),
        ([f"{LITERT}:2.3.0"], "android LiteRT 2.3.0"),
        ([f"{LITERT}:2.9.0"], "android LiteRT 2.4.1"),
        ([f"{LITERT}:1.+"], "android LiteRT 1.4.0"),
        ([f"{TFLITE}:+"], "android TFLite 2.17"),
        ([f"{TFLITE}:2.+"], "android TFLite 2.17"),
        ([f"{TFLITE}:0.0.0-nightly-SNAPSHOT"], "android release?"),
        ([f"{TFLITE}:0.0.0-nightly", f"{TFLITE}-support:0.1.0"], "android TFLite 2.4"),
        ([f"{TFLITE}:2.9.0", f"{TFLITE}-gpu:2.14.0"], "android-gpu TFLite 2.9"),
        ([f"{TFLITE}:2.9.0", f"{TFLITE}-select-tf-ops:2.9.0"], "android TFLite 2.9 has_flex"),
        ([f"{TFLITE}-support:0.1.0", f"{TFLITE}-metadata:0.1.0"], "android TFLite 2.4"),
        ([f"{TFLITE}:2.3.0", f"{TFLITE}-support:0.4.1"], "android TFLite 2.9"),
        ([f"{TFLITE}-task-vision:0.3.0", f"{TFLITE}-support:0.4.4"], "android TFLite 2.7 task-library"),
        ([f"{TFLITE}-task-vision:0.4.4", f"{TFLITE}:2.9.0"], "android TFLite 2.9 task_api?"),
        (["com.google.mediapipe:tasks-vision:0.10.14"], "android TFLite 2.17 mediapipe"),
        (["com.google.android.gms:play-services-tflite-java:16.4.0"], "android release?"),
        (
            [f"com.google.android.gms:play-services-tflite-{it}:16.4.0" for it in ("java", "gpu")],
            "android-gpu has_gpu_delegate release?",
        ),
        ([f"{TFLITE}-task-vision-play-services:0.4.2"], "android task-library release?"),
        (["com.google.mlkit:object-detection-custom:17.0.2"], "android release?"),
    ],
)
def test_artifacts(coordinates, expected):
    assert shipped(gradle, linking(*coordinates)) == [expected]


@pytest.mark.parametrize("pattern", [r"/\/*$/", "/a/*2", r"/\//"])
def test_a_slashy_string_opens_no_comment(pattern):
    line = f"def name = path.replaceAll({pattern}, '')"
    assert shipped(gradle, app(f"implementation '{TFLITE}:2.14.0'", line)) == ["android TFLite 2.14"]


def test_a_module_with_no_runtime_is_no_product():
    assert shipped(gradle, linking("com.google.mlkit:barcode-scanning:17.0.0", f"{TFLITE}-metadata:0.4.4")) == []


def test_a_version_that_cannot_be_read_is_named():
    (product,) = read(gradle, app(f'implementation "{TFLITE}:$fromTheCommandLine"'))
    assert "release" not in product.traits
    assert "`fromTheCommandLine`" in product.unknowns[0].words


@pytest.mark.parametrize(
    ("rule", "release"),
    [
        (f"force '{TFLITE}:2.9.0'", "TFLite 2.9"),
        (f"forcedModules = ['a:b:1', '{TFLITE}:2.9.0']", "TFLite 2.9"),
        ("eachDependency { if (it.requested.group == 'org.tensorflow') { it.useVersion '2.9.0' } }", "TFLite 2.9"),
        (f"dependencySubstitution {{ substitute module('{TFLITE}') using module('{LITERT}:1.4.0') }}", "LiteRT 1.4.0"),
        (f"force 'a:b:1', '{LITERT}:1.0.1'", "TFLite 2.14"),
    ],
)
def test_the_root_project_forces_a_version(rule, release):
    root = f"allprojects {{ configurations.all {{ resolutionStrategy {{ {rule} }} }} }}"
    assert shipped(gradle, linking(f"{TFLITE}:2.14.0") | {"build.gradle": root}) == [f"android {release}"]


def test_an_excluded_runtime_does_not_win():
    support = f"implementation('{TFLITE}-support:0.4.1') {{ exclude module: 'tensorflow-lite' }}"
    assert shipped(gradle, app(f"{support}\nimplementation '{TFLITE}:2.3.0'")) == ["android TFLite 2.3"]


@pytest.mark.parametrize(
    "reference",
    ["project(':libs:ml-core')", 'project(path = ":libs:ml-core")', "projects.libs.mlCore", "project(':x')"],
)
def test_a_module_brings_its_runtime(reference):
    files = {
        "libs/ml-core/build.gradle.kts": f'dependencies {{ api("{TFLITE}:2.14.0"); api(project(":app")) }}',
        "settings.gradle": "project(':x').projectDir = new File(rootDir, 'libs/ml-core')",
    }
    assert shipped(gradle, app(f"implementation({reference})", files=files)) == ["android TFLite 2.14"]


def test_each_flavour_is_a_product():
    lines = f"plainImplementation '{TFLITE}:2.14.0'\ntaskApiImplementation '{TFLITE}-task-text:0.3.0'"
    assert shipped(gradle, app(lines)) == ["android TFLite 2.14", "android TFLite 2.7 task-library"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb2312"])
def test_a_script_as_windows_saves_it(encoding):
    script = f"dependencies\r\n{{ // 模型\r\n\timplementation '{TFLITE}:2.14.0'\r\n}}".encode(encoding)
    (product,) = read(gradle, {"build.gradle": script})
    assert str(product.traits["release"]) == "tensorflow-lite 2.14.0 (build.gradle:3)"


def test_bound_models_do_not_run_through_the_task_library():
    lines = f"implementation '{TFLITE}-support:0.1.0', '{TFLITE}-task-vision:0.4.4'"
    assert shipped(gradle, app(lines, "android { buildFeatures { mlModelBinding true } }")) == [
        "android TFLite 2.4 task_api?"
    ]


def test_a_lock_file_settles_a_range():
    lock = {"app/gradle.lockfile": f"# generated\n{TFLITE}:2.9.0=releaseRuntimeClasspath\nempty=\n"}
    assert shipped(gradle, linking(f"{TFLITE}:+") | lock) == ["android TFLite 2.9"]


def test_a_support_library_that_may_bring_a_newer_runtime_is_named():
    (product,) = read(gradle, linking(f"{TFLITE}:2.9.0", f"{TFLITE}-support:0.4.2"))
    assert "unless tensorflow-lite-support 0.4.2 brings a newer one" in product.traits["release"].words
