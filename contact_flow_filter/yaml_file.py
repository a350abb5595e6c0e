"""YAML from users, read in one pass and within bounds.

PyYAML's own loaders recurse without limit, let aliases form cycles or turn a few bytes into gigabytes, and
keep only the last of two equal keys. Here libyaml parses, and the values are built from its events.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.files import expanded

MAX_DEPTH = 50
MAX_VALUES = 500_000
_LONGEST_NUMBER, _LONGEST_KEY = 100, 1024  # [characters]
_TAG = "tag:yaml.org,2002:"
_CONVERTED = {_TAG + name for name in ("null", "bool", "int", "float", "binary")}
# ROS has no dates, so what looks like one is text, such as the name of a file.
_TEXT = {_TAG + name for name in ("str", "timestamp", "merge", "value")}


def read_yaml(path: Path, kind: str, max_bytes: int, error: type[ContactFlowError]) -> Any:
    """The one document in a file. `kind` says what it should be, such as "parameter file"."""
    try:
        with expanded(path).open("rb") as file:
            content = file.read(max_bytes + 1)
    except (OSError, RuntimeError) as cause:  # the latter is a ~ with no home
        reason = getattr(cause, "strerror", cause)
        raise error(f"Cannot read the {kind} {path}: {reason}. Check the path.") from cause
    if len(content) > max_bytes:
        raise error(f"{path} is over {max_bytes / 10**6:g} MB. Is it a {kind}?")
    return parse_yaml(content, str(path), error)


def parse_yaml(text: str | bytes, source: str, error: type[ContactFlowError]) -> Any:
    """Dicts with text keys, lists and scalars. Mappings under a repeated key are joined, as in ROS."""
    try:
        return _Builder(text).document()
    except (yaml.YAMLError, UnicodeError) as cause:
        reason = re.sub(r'in "<\w+ string>",', "at", " ".join(str(cause).split()))
        raise error(f"{source} is not valid YAML: {reason}") from cause


class _Builder:
    def __init__(self, text: str | bytes) -> None:
        self._loader: Any = yaml.CSafeLoader(text)
        self._next = self._loader.get_event
        self._count = self._deepest = 0
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """For each anchor whose value is complete: the value, how many values it holds, and how deep."""

    def document(self) -> Any:
        value = None
        self._next()
        for start in self._until(yaml.StreamEndEvent):
            if value is not None:
                raise _refusal(start, "a second document starts. Remove the '---'")
            value = self._value(self._next(), 0)
            self._next()
        return value

    def _until(self, end: type) -> Iterator[Any]:
        while type(event := self._next()) is not end:
            yield event

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise _refusal(event, f"*{event.anchor} is recursive, or has no anchor. Write its value out")
            value, count, height = self._anchors[event.anchor]
            self._admit(event, count, depth + height)
            return value
        before, deepest, self._deepest = self._count, self._deepest, 0
        self._admit(event, 1, depth)
        if kind is yaml.ScalarEvent:
            value = self._scalar(event)
        elif kind is yaml.SequenceStartEvent:
            value = [self._value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _admit(self, event: Any, count: int, depth: int) -> None:
        self._count += count
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _refusal(event, f"it is nested over {MAX_DEPTH} deep. Flatten it")
        if self._count > MAX_VALUES:
            raise _refusal(event, f"it has over {MAX_VALUES:,} values, with its aliases written out. Trim it")

    def _scalar(self, event: Any) -> Any:
        tag, text = event.tag, event.value
        if tag in (None, "!"):
            if len(text) > _LONGEST_NUMBER:
                return text
            tag = self._loader.resolve(yaml.ScalarNode, text, event.implicit)
        if tag in _TEXT:
            return text
        if tag not in _CONVERTED or (len(text) > _LONGEST_NUMBER and not tag.endswith("binary")):
            raise _refusal(event, f"the tag {tag} cannot be read. Remove it")
        try:
            return self._loader.yaml_constructors[tag](self._loader, yaml.ScalarNode(tag, text))
        except (ValueError, LookupError, OverflowError) as error:
            raise _refusal(event, f"'{text}' is no {tag.removeprefix(_TAG)}. Mend it, or quote it") from error

    def _mapping(self, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        entries: dict[str, list[Any]] = {}
        for event in self._until(yaml.MappingEndEvent):
            if type(event) is not yaml.ScalarEvent or len(event.value) > _LONGEST_KEY:
                raise _refusal(event, "a key is not a short text. Write it as name: value")
            self._admit(event, 1, depth)
            value = self._value(self._next(), depth)
            if event.value != "<<":
                entries.setdefault(event.value, []).append(value)
                continue
            for parent in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(parent, dict):
                    raise _refusal(event, "'<<' takes mappings only. Give it the alias of one")
                inherited |= parent
        return inherited | {key: _joined(values) for key, values in entries.items()}


def _joined(values: list[Any]) -> Any:
    """The last of the values of one key, or the union if they are all mappings."""
    if len(values) == 1 or not all(isinstance(value, dict) for value in values):
        return values[-1]
    entries: dict[str, list[Any]] = {}
    for mapping in values:
        for key, value in mapping.items():
            entries.setdefault(key, []).append(value)
    return {key: _joined(inner) for key, inner in entries.items()}


def _refusal(event: Any, reason: str) -> yaml.YAMLError:
    return yaml.YAMLError(f"at line {event.start_mark.line + 1}, {reason}.")
