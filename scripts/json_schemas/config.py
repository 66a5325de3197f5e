"""The config's JSON Schema and the tables of keys in docs/config.md, both from the keys' declarations."""

from tflite_gate.checks import all_rules
from tflite_gate.project import values
from tflite_gate.project.keys import REQUIRED, Either, Fields, ListOf, MapOf
from tflite_gate.project.loader import ConfigFile, TargetSettings
from tflite_gate.project.relaxations import DIRECTIONS
from tflite_gate.project.settings import Settings
from tflite_gate.project.settings.common import Tolerance
from tflite_gate.project.settings.metrics import METRICS, Metrics

# YAML 1.1 takes `1e-4` for a string, and the loader takes a number in quotes.
_DIGITS = r"[-+]?([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_UNSET = {"const": values.UNSET_WORD}
_OTHER_METRICS = {"^top-([2-9]|[1-9][0-9]+)$": "top-2", ":": "module:function"}
_LONG_CHOICE = 30

# The schema defines these once, and refers to them.
_NAMES = {
    ConfigFile.declared["models"].kind.item: "model",
    **{key.kind: f"model.{name}" for name, key in Settings.declared.items() if isinstance(key.kind, (Fields, MapOf))},
    Settings.declared["rules"].kind.item: "severity",
    TargetSettings.declared["operators"].kind.item: "operator",
}


def config_schema():
    definitions = {name: _define(kind) for kind, name in _NAMES.items()}
    return {"title": "tflite-gate config", **_define(Fields(ConfigFile)), "definitions": definitions}


def _schema(kind):
    return {"$ref": f"#/definitions/{_NAMES[kind]}"} if kind in _NAMES else _define(kind)


def _define(kind):
    match kind:
        case values.Choice():
            return {"enum": list(kind.names)}
        case values.Number():
            bounds = {name: it for name, it in (("minimum", kind.low), ("maximum", kind.high)) if it is not None}
            numeric = "integer" if kind.convert is values.parse_integer else "number"
            unit = f" *({kind.unit})?" if kind.unit else ""
            return {"type": [numeric, "string"], "pattern": f"^{_DIGITS}{unit}$", **bounds}
        case values.Value() if "anyOf" in kind.schema:
            return _either(*(it if isinstance(it, dict) else _schema(it) for it in kind.schema["anyOf"]))
        case values.Value():
            return kind.schema or {"type": ["string", "number", "boolean"]}
        case Either():
            return _either(_schema(kind.one), _schema(kind.several))
        case ListOf():
            return _list(_schema(kind.item))
        case Metrics():
            named = _mapping({name: (kind.fields_of(name), words) for name, (_, words) in METRICS.items()})
            others = {pattern: _or_unset(kind.fields_of(name)) for pattern, name in _OTHER_METRICS.items()}
            names = _either({"enum": list(METRICS)}, {"type": "string", "pattern": "|".join(others)})
            return _either(named | {"patternProperties": others}, _list(names))
        case MapOf(names=values.RULE_ID):
            rules = sorted(all_rules(), key=lambda rule: rule.id)
            return _mapping({it.id: (kind.item, f"{it.summary}. Default: {it.severity}.") for it in rules})
        case MapOf(names=values.Choice()):
            return _mapping({name: (kind.item, f"The value for {name}.") for name in kind.names.names})
        case MapOf():
            return {"type": ["object", "null"], "additionalProperties": _or_unset(kind.item)}
    keys = kind.section.declared
    mapping = _mapping({name: (it, _described(keys[name])) for name, it in kind.kinds.items()})
    mapping |= {"required": kind.required} if kind.required else {}
    return _either(mapping, _schema(kind.kinds.get(kind.short, kind.short))) if kind.short else mapping


def _either(*schemas):
    return {"anyOf": [part for it in schemas for part in (it["anyOf"] if it.keys() == {"anyOf"} else [it])]}


def _or_unset(kind):
    return _either(_schema(kind), _UNSET)


def _list(item):
    """A single item stands for a list of one."""
    return _either({"type": ["array", "null"], "items": item}, item)


def _mapping(keys):
    properties = {name: {"description": words, **_or_unset(kind)} for name, (kind, words) in keys.items()}
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


def _described(key):
    return f"{key.help} Default: {default}." if (default := _default(key)) else key.help


def _default(key):
    """Returns a key's default as a config would write it, or "" if that is to be unset or empty."""
    match key.default:
        case bool(flag):
            return str(flag).lower()
        case float(share) if getattr(key.kind, "high", None) == 1:
            return f"{share * 100:g}%"
        case int(number) | float(number):
            return f"{number:g}"
        case str(word):
            return word
        case tuple(items) if items:
            return f"[{', '.join(it if isinstance(it, str) else f'{it:g}' for it in items)}]"
        case dict(named) if named:
            return "{" + ", ".join(f"{name}: {it:g}" for name, it in named.items()) + "}"
    return ""


def all_keys(section, prefix=""):
    """Yields the dotted name and the Key of all that a section can hold. `*` is a name or a list's item."""
    for name, key in section.declared.items():
        if key.help:
            yield prefix + name, key
            inner = getattr(key.kind, "item", key.kind)
            if isinstance(inner, Fields) and not issubclass(inner.section, Settings):
                yield from all_keys(inner.section, prefix + name + ("." if inner is key.kind else ".*."))


def key_tables():
    """A tolerance's keys are listed only for the first tolerance, since they are the same everywhere."""
    repeated = Tolerance.declared.values()
    model = [(name, key) for name, key in all_keys(Settings) if key not in repeated or name.startswith("tolerance.")]
    return f"### Top level\n\n{_table(all_keys(ConfigFile))}\n### A model\n\n{_table(model)}"


def _table(keys):
    rows = ["| Key | Meaning | Looser when |", "|---|---|---|"]
    for name, key in keys:
        choice = getattr(key.kind, "item", key.kind)
        words = [_described(key), "It is required."] if key.default is REQUIRED else [_described(key)]
        if isinstance(choice, values.Choice) and len(choice.names) < _LONG_CHOICE:
            words.append(f"Values: {', '.join(f'`{it}`' for it in choice.names)}.")
        rows.append(f"| `{name}` | {' '.join(words)} | {DIRECTIONS[key.looser.direction][0]} |")
    return "\n".join(rows) + "\n"
