"""The JSON Schemas of the config and the report, and the tables of keys in docs/config.md. `make docs` writes them."""

import json
from pathlib import Path

from json_schemas.config import config_schema, key_tables
from json_schemas.report import report_schema

FOLDER = Path(__file__).parents[2] / "src/tflite_gate/schemas"
CONFIG_PAGE = Path(__file__).parents[2] / "docs/config.md"
_MARK = "<!-- `make docs` writes the rest of this page from the keys' declarations. -->\n"


def documents():
    """Returns the text of each file. Draft 7 is the latest that all editors know."""
    schemas = {"config.schema.json": config_schema(), "report.schema.json": report_schema()}
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    texts = {FOLDER / name: json.dumps(dialect | schema, indent=1) + "\n" for name, schema in schemas.items()}
    prose, _ = CONFIG_PAGE.read_text(encoding="utf-8").split(_MARK)
    return texts | {CONFIG_PAGE: f"{prose}{_MARK}\n{key_tables()}"}
