"""The JSON Schemas of the config and the report. `make docs` writes them."""

import json
from pathlib import Path

from json_schemas.config import config_schema
from json_schemas.report import report_schema

FOLDER = Path(__file__).parents[2] / "src/tflite_gate/schemas"


def documents():
    """Returns the text of each file. Draft 7 is the latest that all editors know."""
    schemas = {"config.schema.json": config_schema(), "report.schema.json": report_schema()}
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    return {FOLDER / name: json.dumps(dialect | schema, indent=1) + "\n" for name, schema in schemas.items()}
