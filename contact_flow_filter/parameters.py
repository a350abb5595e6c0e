"""Settings from a ROS parameter file and from `name:=value`, without ROS."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.files import share_directory
from contact_flow_filter.settings import flattened

NODE_NAMES = ("contact_observer", "contact_estimator")
MAX_FILE_BYTES = 1_000_000
_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def read_parameters(
    files: Iterable[Path] = (), assignments: Iterable[str] = (), preset: str | None = None
) -> dict[str, Any]:
    """By dotted name. Files override the preset and earlier files, and assignments override all."""
    parameters = _read_file(preset_file(preset)) if preset else {}
    for file in files:
        parameters |= _read_file(file)
    for assignment in assignments:
        name, separator, value = assignment.partition(":=")
        if not separator:
            raise SettingsError(f"Cannot read the parameter '{assignment}'. Write it as name:=value.")
        parsed = _parse(value, f"The value of '{name}'")
        parameters[name.strip()] = "" if parsed is None else parsed
    return own_parameters(parameters)


def preset_file(name: str) -> Path:
    presets = {path.stem: path for path in sorted((share_directory() / "config" / "presets").glob("*.yaml"))}
    if name not in presets:
        raise SettingsError(f"There is no preset '{name}'. The presets are: {', '.join(presets)}.")
    return presets[name]


def own_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that every ROS node has."""
    return {name: value for name, value in parameters.items() if not name.startswith(_OF_ROS)}


def _read_file(path: Path) -> dict[str, Any]:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingsError(
            f"Cannot read the parameter file {path}: {error.strerror}. Check the path."
        ) from error
    if len(content) > MAX_FILE_BYTES:
        raise SettingsError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Is it a parameter file?")
    sections = [
        (node, dict(flattened(values)))
        for node, values in _sections(_parse(content, str(path)), "")
        if any(fnmatch(name, node.rpartition("/")[2]) for name in NODE_NAMES)
    ]
    if not sections:
        raise SettingsError(
            f"{path} has no parameters for these nodes. Put them under 'ros__parameters:', and that under "
            f"'/**:', '{NODE_NAMES[0]}:' or '{NODE_NAMES[1]}:'."
        )
    shared: dict[str, Any] = {}
    named: dict[str, Any] = {}
    for node, values in sections:
        if node.endswith("*"):
            shared |= values
        elif clashes := [name for name in values if named.get(name, values[name]) != values[name]]:
            raise SettingsError(
                f"{path} gives '{clashes[0]}' different values for different nodes. Keep one."
            )
        else:
            named |= values
    return shared | named


def _sections(tree: Any, node: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key == "ros__parameters" and isinstance(value or {}, dict):
            yield node, value or {}
        else:
            yield from _sections(value, f"{node}/{key}")


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise SettingsError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error
