"""The parts of the manual that are generated from the code. `make docs` writes each after its page's mark."""

from pathlib import Path

from json_schemas.config import key_tables
from manual.catalog import catalog_tables
from manual.commands import command_tables
from manual.pipelines import input_tables
from manual.repairs import repair_tables

FOLDER = Path(__file__).parents[2] / "docs"
MARK = "<!-- `make docs` writes the rest of this page from the code. -->\n"

PAGES = {
    "catalog.md": catalog_tables,
    "ci.md": input_tables,
    "commands.md": command_tables,
    "config.md": key_tables,
    "fix.md": repair_tables,
}


def pages() -> dict[Path, str]:
    """Returns the text that each page should have."""
    prose = {name: (FOLDER / name).read_text(encoding="utf-8").partition(MARK)[0] for name in PAGES}
    return {FOLDER / name: f"{prose[name]}{MARK}\n{generate()}" for name, generate in PAGES.items()}
