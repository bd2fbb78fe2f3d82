"""Reads and writes YAML without its surprises: `no`, `007` and `1.10` keep their spelling."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from featmill.errors import SpecError, show
from featmill.values.literals import SpelledFloat

Where = tuple[str | int, ...]

MAX_VALUES = 500_000
MAX_DEPTH = 32
MAX_CHARACTERS = 2_000_000
_WORDS = {"null": None, "~": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_FLOAT = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def _scalar(node: ScalarNode) -> Any:
    text = node.value
    if node.style:
        return text
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text) if repr(float(text)) == text else SpelledFloat(text)
    return text


class _Document:
    """Builds plain values from YAML's nodes, and notes the line of each."""

    def __init__(self, name: str, most_characters: int) -> None:
        self.name = name
        self.lines: dict[Where, int] = {}
        self.values = 0
        self.characters_left = most_characters

    def error(self, node: Node, message: str) -> SpecError:
        return SpecError(f"{self.name}, line {node.start_mark.line + 1}: {message}")

    def count_text(self, node: ScalarNode, where: Where) -> None:
        self.characters_left -= len(node.value)
        if self.characters_left < 0:
            limit = f"a spec holds at most {MAX_CHARACTERS:,} characters, with its aliases written out"
            raise SpecError(f"{self.name}, line {self.lines[where]}: {limit}. Make it smaller.")

    def value(self, node: Node, where: Where, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values, nested {MAX_DEPTH} deep"
            raise self.error(node, f"a spec holds at most {limits}, with its aliases written out. Make it smaller.")
        self.lines.setdefault(where, node.start_mark.line + 1)
        if isinstance(node, SequenceNode):
            return [self.value(item, (*where, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self.mapping(node, where, depth + 1)
        self.count_text(node, where)  # type: ignore[arg-type]
        if node.value == "" and not node.style:  # type: ignore[attr-defined]
            line = self.lines[where]
            advice = "Give it one or remove it; text that starts with # or ! needs quotes."
            advice = "Put a space after the colon." if where and ":" in str(where[-1]) else advice
            raise SpecError(f"{self.name}, line {line}: {show(where[-1] if where else '')} has no value. {advice}")
        return _scalar(node)  # type: ignore[arg-type]

    def mapping(self, node: MappingNode, where: Where, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self.error(key, "a key must be plain text. Put it in quotes.")
            if key.value == "<<" and not key.style:
                for parent in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(parent, MappingNode):
                        raise self.error(key, "<< takes a mapping, or a list of them.")
                    merged = self.value(parent, where, depth) | merged
                continue
            if key.value in own:
                first = self.lines[(*where, key.value)]
                raise self.error(key, f"{show(key.value)} is also on line {first}. Remove or rename one of them.")
            self.lines[(*where, key.value)] = key.start_mark.line + 1
            self.count_text(key, (*where, key.value))
            own[key.value] = self.value(value, (*where, key.value), depth)
        return merged | own


def _syntax_error(error: MarkedYAMLError, text: str, name: str) -> SpecError:
    line = (error.problem_mark or error.context_mark).line + 1
    advice = "Check the indentation, and put quotes round text that has any of { } [ ] , : * & in it."
    if "document" in str(error.problem):
        advice = "A spec is one document: remove this `---`."
    for number, content in list(enumerate(text.split("\n"), 1))[max(0, line - 2) : line]:
        if odd := re.search("[\t\xa0]", content):
            line, advice = number, f"It has a {'tab' if odd[0] == chr(9) else 'no-break space'}: use plain spaces."
    return SpecError(f"{name}, line {line}: this is not valid YAML ({error.problem}). {advice}")


def key_path(where: Where) -> str:
    """Returns a place in a spec as users read it: `features.age.steps[0]`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in where).removeprefix(".")


def parse_yaml(text: str, name: str) -> tuple[Any, dict[Where, int]]:
    """The document, with text for every key, and the line of each of its parts."""
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, name) from None
    except (YAMLError, RecursionError) as error:
        raise SpecError(f"{name} is not valid YAML ({' '.join(str(error).split())}).") from None
    if root is None:
        raise SpecError(f"{name} is empty. A spec needs at least `input` and `features`.")
    # A data set's own spec.yaml has every default filled in, and so may be longer than a spec that a user can give.
    document = _Document(name, max(MAX_CHARACTERS, len(text)))
    return document.value(root, ()), document.lines


def dump_yaml(value: Any) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = None
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 120
    text = io.StringIO()
    yaml.dump(value, text)
    return text.getvalue()
