"""The passes of `fix`."""

from manual.tables import table
from tflite_gate.rewrite.passes import all_passes

_HEADINGS = {"safe": "Safe repairs", "unsafe": "With --unsafe", "shrink": "With --shrink"}


def repair_tables() -> str:
    sections = []
    for kind, heading in _HEADINGS.items():
        rows = [(f"`{it.name}`", it.summary) for it in all_passes() if it.kind == kind]
        sections.append(f"### {heading}\n\n{table(('Pass', 'What it does'), rows)}")
    return "\n".join(sections)
