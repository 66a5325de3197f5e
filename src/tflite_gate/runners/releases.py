"""Whether the package that ran is the release that a target ships."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from tflite_gate.core.findings import Finding
from tflite_gate.runners.failures import RUNTIME_VERSION
from tflite_gate.targets.micro_releases import MicroRelease
from tflite_gate.targets.releases import Release
from tflite_gate.targets.runtimes import LITERT, LITERT_PACKAGE, Package
from tflite_gate.targets.target import Target

_FIRST_MICRO_WHEEL = "2023-10-10"
# TFLite Micro has no wheel for most days, so the last one before a day stands for it.
_WHEEL_LIFE = timedelta(days=31)
_OWN_ENVIRONMENT = "in its own environment, and name its Python in `runtime_python:`."


def version_findings(package: Package, version: str, targets: Sequence[Target]) -> Iterator[Finding]:
    for target in targets:
        release = target.release
        if release and target.package is package and not _is_release(package, version, release):
            label = f"{release.product} {release.number}" if release.is_stand_in else release.label
            message = f"target {target.name} is {label}, but {package} {version} ran"
            finding = RUNTIME_VERSION.finding(message, _fix(release)).replace(target=target.name)
            yield finding.replace(severity="note") if _predates_wheels(release) else finding


def _predates_wheels(release: Release) -> bool:
    return isinstance(release, MicroRelease) and release.last < _FIRST_MICRO_WHEEL


def _is_release(package: Package, version: str, release: Release) -> bool:
    if isinstance(release, MicroRelease):
        if not (stamp := re.search(r"dev(\d{4})(\d\d)(\d\d)", version)):
            return False
        built = date(*map(int, stamp.groups()))
        return str(built) <= release.last and release.first <= str(built + _WHEEL_LIFE)
    is_same_product = (release.product == LITERT.label) == (package is LITERT_PACKAGE)
    return is_same_product and f"{version}.".startswith(f"{release.number}.")


def _fix(release: Release) -> str:
    if not isinstance(release, MicroRelease):
        return f"Install the release that you ship {_OWN_ENVIRONMENT}"
    if _predates_wheels(release):
        return (
            "No wheel is that old, so only `tflite-gate check` judges that release's kernels. Compare the outputs on "
            "the board."
        )
    return f"Install 'tflite-micro<=0.dev{release.last.replace('-', '')}235959' and 'numpy<2' {_OWN_ENVIRONMENT}"
