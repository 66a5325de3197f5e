"""The runtimes that a model can be simulated on."""

from __future__ import annotations

from tflite_gate.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tflite_gate.targets.target import Target

KERNELS = ("xnnpack", "builtin", "reference")
_LAST_TFLITE_RUNTIME = (2, 14)


class Package(Record):
    """`engine` is the module under runtimes/child/ that drives it. The first of `kernels` is the default."""

    module: str
    engine: str
    kernels: tuple[str, ...]
    extra: str
    caveat: str = ""

    @property
    def how_to_get(self) -> str:
        return f"pip install 'tflite-gate[{self.extra}]' {self.caveat}".rstrip()


PACKAGES = {
    "litert": Package("ai_edge_litert", "lite", KERNELS, "sim"),
    "tflite-runtime": Package(
        "tflite_runtime",
        "lite",
        KERNELS,
        "legacy",
        "(Linux, Python 3.11 or older), or install tflite-runtime and 'numpy<2' in another environment and name its "
        "Python in `runtime_python:`. To simulate on LiteRT instead, set `runtime: litert`",
    ),
    "tflm": Package(
        "tflite_micro",
        "micro",
        ("reference",),
        "micro",
        "(Linux x86-64; elsewhere use --docker). To simulate on LiteRT instead, set `runtime: litert`",
    ),
}
RUNTIMES = tuple(PACKAGES)


def runtime_of(target: Target) -> str:
    if target.runtime == "litert" and target.release and target.release.order <= _LAST_TFLITE_RUNTIME:
        return "tflite-runtime"
    return target.runtime
