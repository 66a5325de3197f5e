"""The runtimes that a target can run, and the Python packages that simulate them."""

from __future__ import annotations

from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.targets.releases import Release

_CPU_KERNELS = ("xnnpack", "builtin", "reference")
GPU = "gpu"
KERNELS = (*_CPU_KERNELS, GPU)
_LAST_TFLITE_RUNTIME = (2, 14)


class Runtime(Record):
    """A family of interpreters, with the traits that the checks ask about.

    `name` is its spelling in configs and reports. One that `has_releases` also refuses operator versions that are
    newer than it. One that `has_fixed_arena` plans all tensors into a buffer of the firmware's own, and one that
    `has_resolver` knows only the operators that the firmware registers.
    """

    name: str
    label: str
    has_releases: bool = False
    has_delegates: bool = False
    has_dynamic_shapes: bool = False
    has_signatures: bool = False
    has_threads: bool = False
    has_fixed_arena: bool = False
    has_resolver: bool = False

    def __str__(self) -> str:
        return self.name


LITERT = Runtime(
    "litert",
    "LiteRT",
    has_releases=True,
    has_delegates=True,
    has_dynamic_shapes=True,
    has_signatures=True,
    has_threads=True,
)
MICRO = Runtime("tflm", "TFLite Micro", has_fixed_arena=True, has_resolver=True)


class Package(Record):
    """A build of a runtime that pip installs. `name` is its spelling in `--runtime`.

    `engine` is the module under runners/child/ that drives it. `kernels` are its CPU's, the default first.
    `platforms` are those that it has wheels for, as a system or as a system and its processor.
    """

    name: str
    runtime: Runtime
    module: str
    engine: str
    kernels: tuple[str, ...]
    extra: str
    caveat: str = ""
    platforms: tuple[str, ...] = ("linux", "darwin arm64", "windows")

    @property
    def how_to_get(self) -> str:
        return f"pip install 'tflite-gate[{self.extra}]' {self.caveat}".rstrip()

    def has_wheel_for(self, system: str, processor: str) -> bool:
        return system in self.platforms or f"{system} {processor}" in self.platforms

    def __str__(self) -> str:
        return self.name


LITERT_PACKAGE = Package(
    "litert", LITERT, "ai_edge_litert", "lite", _CPU_KERNELS, "sim", "(on an Intel Mac, use --docker)"
)
LEGACY_PACKAGE = Package(
    "tflite-runtime",
    LITERT,
    "tflite_runtime",
    "lite",
    _CPU_KERNELS,
    "legacy",
    "(Linux, Python 3.11 or older), or install tflite-runtime and 'numpy<2' in another environment and name its "
    "Python in `runtime_python:`. To simulate on LiteRT instead, set `runtime: litert`",
    ("linux",),
)
MICRO_PACKAGE = Package(
    "tflm",
    MICRO,
    "tflite_micro",
    "micro",
    ("reference",),
    "micro",
    "(Linux x86-64; elsewhere use --docker). To simulate on LiteRT instead, set `runtime: litert`",
    ("linux x86_64",),
)
PACKAGES = {package.name: package for package in (LITERT_PACKAGE, LEGACY_PACKAGE, MICRO_PACKAGE)}
RUNTIMES = tuple(PACKAGES)
# It simulates no target, but it brings a LiteRT of its own, and is hosted like one.
QUANTIZER_PACKAGE = Package(
    "litert-quantizer",
    LITERT,
    "litert_quantizer",
    "quantizer",
    ("xnnpack",),
    "quantize",
    "(which pins ai-edge-litert), or install litert-quantizer in another environment and set "
    "`runtime_python: {litert-quantizer: ITS_PYTHON}`",
)


def package_for(runtime: Runtime, release: Release | None = None) -> Package:
    """Returns the package that simulates a runtime, or one release of it."""
    if runtime is LITERT and release and release.order <= _LAST_TFLITE_RUNTIME:
        return LEGACY_PACKAGE
    return next(package for package in PACKAGES.values() if package.runtime is runtime)
