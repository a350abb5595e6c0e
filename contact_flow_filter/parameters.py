"""Settings from a ROS parameter file and from `name:=value`, without ROS."""

import difflib
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.files import share_directory
from contact_flow_filter.settings import declared, flattened
from contact_flow_filter.yaml_file import parse_yaml, read_yaml

NODE_NAMES = ("contact_observer", "contact_estimator")
SIMULATOR_NAME = "sim_arm"
MAX_FILE_BYTES = 1_000_000
MAX_PARAMETERS, MAX_SECTIONS = 10_000, 500
_LONGEST_NAME = 255  # [characters], as in ROS
_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides.")
# How like one of ours a name must be, by difflib's ratio, to be refused as a typo, and to get a hint.
_TYPO, _ALIKE = 0.9, 0.75
_WORD = 5  # [characters] a name this short is a letter away from other words: speed and seed

_log = logging.getLogger(__name__)


class _Section(NamedTuple):
    pattern: tuple[str, ...]
    """The parts of a node's full name, where `*` stands for one part and `**` for any number."""
    values: dict[str, Any]

    @property
    def shared(self) -> bool:
        """Whether other nodes read it too."""
        return self.pattern[-1] in ("*", "**")

    @property
    def namespace(self) -> str:
        """The shortest one that it applies in."""
        return "/" + "/".join(part for part in self.pattern[:-1] if part != "**")

    @property
    def everywhere(self) -> bool:
        return self.namespace == "/" and "**" in self.pattern

    def applies_in(self, namespace: str) -> bool:
        parts = [part for part in namespace.split("/") if part]
        return any(_matches(self.pattern, [*parts, name]) for name in NODE_NAMES)


def read_parameters(
    files: Iterable[Path] = (),
    assignments: Iterable[str] = (),
    preset: str | None = None,
    namespace: str | None = None,
    also: Collection[str] = (),
) -> dict[str, Any]:
    """By dotted name. Files override the preset and earlier files, and assignments override all.

    A file's sections apply if they match our nodes in `namespace`. With None, the file must be about one
    namespace only. The simulator gives the names of its own parameters in `also`, and gets its section too.
    """
    if namespace is not None:
        namespace = resolved_namespace(namespace)
    parameters: dict[str, Any] = {}
    for file in [preset_file(preset), *files] if preset else files:
        parameters |= _read_file(file, namespace, also)
    for assignment in assignments:
        name, separator, value = assignment.partition(":=")
        if not separator:
            raise SettingsError(f"Cannot read the parameter '{assignment}'. Write it as name:=value.")
        parsed = parse_yaml(value, f"The value of '{name}'", SettingsError)
        parameters[name.strip()] = "" if parsed is None else parsed
    # What is not of ROS itself stays, to be refused by name. A dump has null for what is not set.
    return {name: value for name, value in parameters.items() if value is not None and not _of_ros(name)}


def concerns_us(path: Path, namespace: str) -> bool:
    """Whether a file that may be another node's has a section that our nodes would read."""
    return any(section.applies_in(namespace) for section in _our_sections(path))


def resolved_namespace(namespace: str | None) -> str:
    """As ROS writes it: "/" or "/left"."""
    full = "/" + (namespace or "").strip("/")
    if full != "/" and not re.fullmatch(r"(/[A-Za-z_]\w*)+", full, re.ASCII):
        raise SettingsError(f"'{namespace}' is no ROS namespace. Use letters, digits, _ and /, as in /left.")
    return full


def resolved_topic(topic: str, namespace: str | None) -> str:
    """A topic's full name, for a node in `namespace`."""
    return topic if topic.startswith("/") else f"{resolved_namespace(namespace).rstrip('/')}/{topic}"


def preset_file(name: str) -> Path:
    presets = {path.stem: path for path in sorted((share_directory() / "config" / "presets").glob("*.yaml"))}
    if name not in presets:
        raise SettingsError(f"There is no preset '{name}'. The presets are: {', '.join(presets)}.")
    return presets[name]


def own_parameters(parameters: Mapping[str, Any], also: Collection[str] = ()) -> dict[str, Any]:
    """Of parameters that other nodes may share: ours, and typos of ours, which `Settings` then refuses."""
    known = [*dict(declared()), *also]
    by_leaf = {name.rpartition(".")[2]: name for name in known}
    own = {}
    for name, value in parameters.items():
        if value is None or _of_ros(name) or name.startswith("robot_description"):  # many nodes have it
            continue
        if name in known or (len(name) > _WORD and difflib.get_close_matches(name, known, 1, _TYPO)):
            own[name] = value
        elif meant := by_leaf.get(name) or "".join(difflib.get_close_matches(name, known, 1, _ALIKE)):
            _log.warning(f"The parameter '{name}' is taken to be another node's. Did you mean '{meant}'?")
    return own


def _of_ros(name: str) -> bool:
    return name.startswith(_OF_ROS)


def _our_sections(path: Path, simulator: bool = False) -> list[_Section]:
    sections = []
    for section in _sections(read_yaml(path, "parameter file", MAX_FILE_BYTES, SettingsError), (), path):
        if simulator and section.pattern[-1] == SIMULATOR_NAME:
            section = section._replace(pattern=(*section.pattern[:-1], "*"))
        if section.shared or section.pattern[-1] in NODE_NAMES:
            sections.append(section)
    return sections


def _read_file(path: Path, namespace: str | None, also: Collection[str]) -> dict[str, Any]:
    sections = _our_sections(path, simulator=bool(also))
    if not sections:
        raise SettingsError(
            f"{path} has no parameters for these nodes. Put them under 'ros__parameters:', and that under "
            f"'/**:', '{NODE_NAMES[0]}:' or '{NODE_NAMES[1]}:'."
        )
    if len(sections) > MAX_SECTIONS or sum(len(section.values) for section in sections) > MAX_PARAMETERS:
        raise SettingsError(
            f"{path} has over {MAX_PARAMETERS:,} parameters or {MAX_SECTIONS} sections that these nodes "
            "would read. Give ours a file of their own."
        )
    sections = [s._replace(values=own_parameters(s.values, also)) if s.shared else s for s in sections]
    addressed = sorted({s.namespace for s in sections if s.values and not s.everywhere})
    if namespace is None:
        return _of_any_namespace(path, sections, addressed)
    if not any(section.applies_in(namespace) for section in sections):
        raise SettingsError(
            f"{path} has no parameters for the namespace {namespace}, only for "
            f"{', '.join(sorted({section.namespace for section in sections}))}. "
            f"Give that namespace, or put them under '{resolved_topic('**', namespace)}:'."
        )
    if "/" in addressed and not any(s.applies_in(namespace) for s in sections if not s.everywhere):
        _log.warning(f"In {path}, a bare node name does not apply in {namespace}. Put '/**/' before it.")
    return _in_namespace(path, sections, namespace)


def _of_any_namespace(path: Path, sections: list[_Section], addressed: list[str]) -> dict[str, Any]:
    first, *others = (_in_namespace(path, sections, namespace) for namespace in addressed or ["/"])
    if all(other == first for other in others):
        return first
    raise SettingsError(
        f"{path} has different parameters for the namespaces {', '.join(addressed)}. "
        "Choose one with --namespace."
    )


def _in_namespace(path: Path, sections: list[_Section], namespace: str) -> dict[str, Any]:
    """Later sections override earlier ones, and a named node overrides wildcards. Both nodes get the same."""
    shared: dict[str, Any] = {}
    named: dict[str, dict[str, Any]] = {name: {} for name in NODE_NAMES}
    for section in sections:
        if section.applies_in(namespace):
            (shared if section.shared else named[section.pattern[-1]]).update(section.values)
    observer, estimator = named.values()
    for name, value in estimator.items():
        # Only the observer follows a payload that is set at run time, so dumps of the two may differ in it.
        if observer.get(name, value) != value and not (_of_ros(name) or name.startswith("payload.")):
            raise SettingsError(f"{path} gives '{name}' different values for different nodes. Keep one.")
    return shared | estimator | observer


def _sections(tree: Any, pattern: tuple[str, ...], path: Path) -> Iterator[_Section]:
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key == "ros__parameters" and pattern and isinstance(value or {}, dict):
            yield _Section(pattern, {_short(name, path): inner for name, inner in flattened(value or {})})
        else:
            full = _short("/".join([*pattern, key]), path)
            yield from _sections(value, tuple(filter(None, full.split("/"))), path)


def _short(name: str, path: Path) -> str:
    if len(name) > _LONGEST_NAME:
        raise SettingsError(
            f"{path} has a name of over {_LONGEST_NAME} characters: {name[:40]}... Shorten it."
        )
    return name


def _matches(pattern: Iterable[str], parts: list[str]) -> bool:
    reached = {0}  # how many of the parts the pattern so far can stand for
    for step in pattern:
        if step == "**" and reached:
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {i + 1 for i in reached if i < len(parts) and step in ("*", parts[i])}
    return len(parts) in reached
