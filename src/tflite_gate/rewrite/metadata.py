"""The score's way into `rewrite.writer`."""

from typing import IO, NamedTuple

from tflite_gate.model.graph import Model
from tflite_gate.rewrite.writer import with_metadata


class Edit(NamedTuple):
    result: Model

    def write(self, data: memoryview, file: IO[bytes]) -> None:
        file.write(self.result.data)


def set_entry(model: Model, name: str, content: bytes) -> Edit:
    return Edit(with_metadata(model, name, content))
