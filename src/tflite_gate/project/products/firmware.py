"""From the board that a firmware's build names to the product that it ships, whatever its build system."""

from __future__ import annotations

import os

from tflite_gate.core.paths import display_path
from tflite_gate.core.units import format_clock, format_size, parse_clock, parse_size
from tflite_gate.project.document import MappingNode, ScalarNode, SequenceNode, compose
from tflite_gate.project.products.facts import PARSING_YAML, Fact, Product
from tflite_gate.targets.board_names import esp_chip, find_board
from tflite_gate.targets.boards import PSRAM_WINDOWS
from tflite_gate.targets.target import MICRO_TARGET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tflite_gate.project.document import Node
    from tflite_gate.project.products.facts import Sources


def on_board(board: Fact) -> Product:
    """Returns a product for the board that a fact names. One that is not known gets plain TFLite Micro."""
    if found := find_board(board.value):
        return Product(board.replace(value=found.name))
    return on_unknown_board(board.replace(words=f"{board.words} is not a board that tflite-gate knows"))


def on_unknown_board(why: Fact) -> Product:
    target = why.replace(value=MICRO_TARGET.name, words="TFLite Micro on an unknown board")
    return Product(target, unknowns=[why.replace(value="target")])


def set_memory(product: Product, memory: str, size: Fact) -> None:
    """Sets `ram` or `flash`, unless the fact holds no size."""
    try:
        value = parse_size(str(size.value))
    except ValueError:
        return
    product.traits[memory] = size.replace(value=value, words=f"{format_size(value)} {size.words}")
    product.unknowns = [it for it in product.unknowns if it.value != memory]


def set_clock(product: Product, clock: Fact, may_lower: bool = True) -> None:
    """Sets `clock`, unless the fact holds none. Without `may_lower`, only one above the board's own is taken."""
    try:
        hertz = parse_clock(clock.value)
    except ValueError:
        return
    board = find_board(product.target.value)
    if may_lower or (board and board.clock and hertz > board.clock):
        product.traits["clock"] = clock.replace(value=hertz, words=f"a clock of {format_clock(hertz)}")


def lift_limit(product: Product, memory: str, why: Fact) -> None:
    """Takes the limit off `ram` or `flash`, because the board's own figure could be a false alarm."""
    product.traits[memory] = why.replace(value=None, words=f"no limit on {memory}")
    product.unknowns.append(why.replace(value=memory))


def enable_psram(product: Product, switch: Fact) -> None:
    """Lets an ESP32's arena lie in PSRAM. A build does not give its size, which is found at start-up."""
    board, window = find_board(product.target.value), PSRAM_WINDOWS.get(esp_chip(product.target.value) or "")
    if board and window and (board.ram or 0) < min(PSRAM_WINDOWS.values()):  # a larger figure is the board's own PSRAM
        set_memory(product, "ram", switch.replace(value=window, words=f"of PSRAM at most, with {switch.words}"))


def set_partitions(product: Product, path: str, sources: Sources) -> None:
    """Limits `flash` by an ESP32's partition table. A model may lie in a data partition, so the largest counts."""
    sizes = []
    for number, line in enumerate(sources.script(path).split("\n"), 1):
        fields = [field.strip() for field in line.partition("#")[0].split(",")]
        if len(fields) > 4:
            try:
                sizes.append(Fact(parse_size(fields[4]), f"in the largest partition, '{fields[0]}'", path, number))
            except ValueError:
                sizes = []
                break
    if sizes:
        set_memory(product, "flash", max(sizes, key=lambda size: size.value))
    elif sources.text(path):
        product.unknowns.append(Fact("flash", "the partitions' sizes are not in the fifth of their columns", path))


def beside(path: str, *names: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(path), *names))


class Data(Fact):
    """A place in a YAML or JSON file, whose `value` is a node. What the file lacks is false and empty."""

    @classmethod
    def read(cls, path: str, sources: Sources) -> Data:
        text = sources.script(path, PARSING_YAML)
        if path.endswith(".json"):  # unlike YAML, it may have tabs
            text = text.replace("\t", " ")
        # VS Code's JSON may have comments, and YAML's take long to scan.
        text = "\n".join("" if line.lstrip().startswith(("#", "//")) else line for line in text.split("\n"))
        content = text.encode("latin-1").decode(errors="replace").encode()
        return cls(compose(content, display_path(path)) if text.strip() else None, "", path)

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> Data:
        pairs = reversed(self.value.value) if isinstance(self.value, MappingNode) else ()
        found = (self.replace(value=it, line=name.start_mark.line + 1) for name, it in pairs if name.value == key)
        return next(found, None) or self.replace(value=None)

    def items(self) -> Iterator[tuple[str, Data]]:
        for key, value in self.value.value if isinstance(self.value, MappingNode) else ():
            yield (
                key.value if isinstance(key, ScalarNode) else "",
                self.replace(value=value, line=key.start_mark.line + 1),
            )

    def entries(self) -> list[Data]:
        """Returns a list's entries. A lone value is a list of one."""
        nodes: list[Node] = self.value.value if isinstance(self.value, SequenceNode) else [self.value]
        return [self.replace(value=node, line=node.start_mark.line + 1) for node in nodes if node]

    @property
    def text(self) -> str:
        return str(self.value.value) if isinstance(self.value, ScalarNode) else ""

    def fact(self, words: str = "") -> Fact:
        return Fact(self.text, words or self.text, self.path, self.line)
