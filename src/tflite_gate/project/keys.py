"""`Key`, the one declaration of a config key, and the lists and mappings in which keys nest and merge.

The loader, the JSON Schema, the table in docs/config.md, the relaxations and the list of a model's files all derive
from the keys.
"""

from __future__ import annotations

from tflite_gate.core.records import Record
from tflite_gate.project.values import (
    TEXT,
    UNSET_WORD,
    Kind,
    chosen,
    is_mapping,
    is_null,
    is_scalar,
    items,
    pairs,
    problem,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from typing import Any, ClassVar, Literal, TypeVar

    from tflite_gate.core.findings import Tier
    from tflite_gate.project.document import Node
    from tflite_gate.project.loader import Scope
    from tflite_gate.project.settings import Settings
    from tflite_gate.targets.target import Target

    T = TypeVar("T")

REQUIRED: Any = object()  # the default of a key that must be given
UNSET = object()  # what `unset` is read as


class Looser(Record):
    """How a change to a key can make the gate easier to pass. relaxations.py has a comparison for each `direction`.

    `listed_as` is the relaxation's kind, and `says` replaces the usual words after the key's name. `unset` is what an
    absent value counts as. The change is listed only if `when` holds for the old settings.
    """

    direction: str
    listed_as: Literal["tolerance", "limit", "rule", "coverage"] = "coverage"
    says: str | None = None
    unset: Any = None
    when: Callable[[Settings], object] | None = None


HIGHER = Looser("higher", "limit")
LOWER = Looser("lower", "limit")
MORE_ITEMS = Looser("more items", "limit")
FEWER_ITEMS = Looser("fewer items")
SMALLER_TEST = Looser("lower")
ANY_CHANGE = Looser("any change")
ONCE_SET = Looser("any change, once set")
OTHER_LENGTH = Looser("more or fewer items")
BY_ITS_KEYS = Looser("by its keys")
NEVER = Looser("never")


class Need(Record):
    """What a key needs in order to have an effect. `is_met` is given a model's settings, its targets and its path.

    `reason` follows the words "has no effect", and `fix` says what to do. The static tier names such a key, and so does
    `tier`. The report lists the skip under `check`, or else under the key's name.
    """

    is_met: Callable[[Settings, Sequence[Target], str], object]
    reason: str
    fix: str
    tier: Tier = "static"
    check: str | None = None


class Key:
    """One config key. Its `kind` reads and merges the value, and says whether it names files.

    A key without `help` cannot be written in a config: a shorthand sets it.
    """

    __slots__ = ("default", "help", "kind", "looser", "needs")

    def __init__(self, default: Any, kind: Kind, looser: Looser, help: str | None, needs: Need | None) -> None:
        self.default, self.kind, self.looser, self.help, self.needs = default, kind, looser, help, needs


def key(default: T, kind: Kind, looser: Looser, help: str | None, needs: Need | None = None) -> T:
    """Declares an attribute of a Section as a key. The Section puts the default in the declaration's place."""
    return Key(default, kind, looser, help, needs)  # type: ignore[return-value]


class Section(Record):
    """A record whose attributes are config keys."""

    if TYPE_CHECKING:
        declared: ClassVar[dict[str, Key]]

    def __init_subclass__(cls) -> None:
        own = {name: it for name, it in vars(cls).items() if isinstance(it, Key)}
        if undeclared := cls.__annotations__.keys() - own.keys():
            raise TypeError(f"{cls.__name__} must declare {', '.join(undeclared)} with key()")
        cls.declared = getattr(cls, "declared", {}) | own
        for name, it in own.items():
            if it.default is REQUIRED:
                delattr(cls, name)
            else:
                setattr(cls, name, it.default)
        super().__init_subclass__()

    @staticmethod
    def superseded_by(given: Mapping[str, Any]) -> Iterable[str]:
        """Returns the keys that are not inherited, because they cannot stand beside those that a mapping gives."""
        return ()

    def conflict(self) -> str | None:
        """Says what is wrong with the keys as a whole, once they have been merged."""
        return None

    def emptied(self) -> Section:
        """Returns the section with only its required keys set."""
        return self.replace(**self._defaults)

    def changed_keys(self, prefix: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Key, Any]]:
        """Yields the path, the key and the value of all that differs from its default, at every depth."""
        for name, it in self.declared.items():
            if (value := getattr(self, name)) != it.default:
                yield (*prefix, name), it, value
                for label, section in it.kind.sections(value).items():
                    yield from section.changed_keys((*prefix, name) if label == "" else (*prefix, name, label))


class Given(dict):  # type: ignore[type-arg]
    """A mapping as one place in the config gives it, before it is merged with others. Its values may be UNSET."""

    def __init__(self, kind: MapOf | Fields, node: Node, given: Mapping[Any, Any]) -> None:
        super().__init__(given)
        self.kind, self.node = kind, node


def merge(old: Any, new: Any) -> Any:
    """Mappings merge key by key, at every depth. Any other value replaces the old one."""
    if not (isinstance(old, Given) and isinstance(new, Given) and new.kind.merges):
        return new
    return Given(new.kind, new.node, {**old, **{name: merge(old.get(name), it) for name, it in new.items()}})


def build(value: Any, validate: bool = True) -> Any:
    """Turns merged layers into records and dicts. Raises GateError on keys that conflict, if it is to `validate`."""
    if not isinstance(value, Given):
        return value
    given = {name: build(it, validate) for name, it in value.items() if it is not UNSET}
    if not isinstance(kind := value.kind, Fields):
        return given
    for name in kind.required:
        if name not in given:
            raise problem(value.node, f"'{name}' is missing")
    section = kind.section(**given)
    if validate and (conflict := section.conflict()):
        raise problem(value.node, conflict)
    return given if kind.as_dict else section


def parse_or_unset(kind: Kind, node: Node, scope: Scope) -> Any:
    return UNSET if node.value == UNSET_WORD else kind.parse(node, scope)


class Fields(Kind):
    """A mapping with a Section's keys, or with those in `only`, which may also give a key another kind.

    A single value stands for the key that `short` names, or for the mapping that `short` reads from it. With `as_dict`
    the result is a dict of the keys that are set, and not the Section.
    """

    merges = True

    def __init__(
        self,
        section: type[Section],
        short: str | Kind | None = None,
        as_dict: bool = False,
        only: Mapping[str, Kind | None] | None = None,
    ) -> None:
        self.section, self.short, self.as_dict = section, short, as_dict
        keys = section.declared
        names = only or {name: None for name, it in keys.items() if it.help}
        self.kinds = {name: kind or keys[name].kind for name, kind in names.items()}
        self.required = [name for name in names if keys[name].default is REQUIRED]

    def parse(self, node: Node, scope: Scope) -> Any:
        if not self.short or not is_scalar(node) or is_null(node):
            named = ((chosen(name, "key", self.kinds), value) for name, value in pairs(node))
            given = {name: parse_or_unset(self.kinds[name], value, scope) for name, value in named}
        elif isinstance(self.short, str):
            given = {self.short: self.kinds[self.short].parse(node, scope)}
        elif (given := self.short.parse(node, scope)) is UNSET:
            return UNSET
        superseded = self.section.superseded_by({name: it for name, it in given.items() if it is not UNSET})
        return Given(self, node, dict.fromkeys(superseded, UNSET) | given)

    def sections(self, value: Any) -> dict[Any, Section]:
        return {} if value is None else {"": self.section(**value) if self.as_dict else value}


class MapOf(Kind):
    """A mapping whose names the user chooses. Unless it `merges`, it replaces an earlier one whole."""

    def __init__(self, item: Kind, names: Kind = TEXT, merges: bool = True) -> None:
        self.item, self.names, self.merges = item, names, merges

    def parse(self, node: Node, scope: Scope) -> Any:
        given = {self.names.parse(name, scope): parse_or_unset(self.item, it, scope) for name, it in pairs(node)}
        return Given(self, node, given)

    def sections(self, value: Any) -> dict[Any, Section]:
        return dict(value) if isinstance(self.item, Fields) else {}


class ListOf(Kind):
    """A list, which replaces an earlier one whole. `if_empty` is the error for a list that must have an item.

    Two versions of a list of mappings are paired by the key `named_by`, or else by position.
    """

    def __init__(self, item: Kind, if_empty: str | None = None, named_by: str | None = None) -> None:
        self.item, self.if_empty, self.named_by, self.read_by = item, if_empty, named_by, item.read_by

    def parse(self, node: Node, scope: Scope) -> tuple[Any, ...]:
        if self.if_empty and not items(node):
            raise problem(node, self.if_empty)
        return tuple(build(self.item.parse(item, scope)) for item in items(node))

    def sections(self, value: Any) -> dict[Any, Section]:
        records = value if value and isinstance(self.item, Fields) else ()
        return {getattr(it, self.named_by) if self.named_by else at: it for at, it in enumerate(records)}


class Either(Kind):
    """One value, or else `several`: a mapping or a list, whichever that kind is."""

    def __init__(self, one: Kind, several: MapOf | ListOf) -> None:
        self.one, self.several, self.read_by = one, several, one.read_by

    def parse(self, node: Node, scope: Scope) -> Any:
        is_several = is_mapping(node) if isinstance(self.several, MapOf) else not is_scalar(node)
        return (self.several if is_several else self.one).parse(node, scope)
