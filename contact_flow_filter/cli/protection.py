"""No output may take the place of an input."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from contact_flow_filter.errors import RobotError, SettingsError
from contact_flow_filter.files import expanded, is_stream, share_directory, shipped_models
from contact_flow_filter.recording.bag_folder import METADATA, is_bag_name
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings

_BESIDE_A_MESH = ("*.bin", "*.mtl")  # glTF's triangles and OBJ's materials


def protect(
    outputs: Iterable[Path | None], inputs: Iterable[Path], bag: Path | None = None, mcap: Path | None = None
) -> None:
    """Files are compared, not their names, so no link or other spelling gets past.

    `bag` is one more input, and `mcap` one more output: the only one that may be named like a bag's file.
    """
    presets = (share_directory() / "config" / "presets").glob("*.yaml")
    taken = {_identity(path): f"the input {path}" for path in (*presets, *inputs, *([bag] if bag else []))}
    if mcap and not is_stream(mcap):
        _claim(mcap, taken)
        _protect_bags(mcap, bag)
    taken = {_identity(path): f"the input {path}" for path in (_files_of_bag(bag) if bag else [])} | taken
    for path in outputs:
        if path is None or is_stream(path):
            continue
        _claim(path, taken)
        if is_bag_name(path.name) or is_bag_name(os.path.basename(os.path.realpath(path))):
            raise SettingsError(
                f"{path} is named like a bag's file, and could overwrite or spoil one. Choose another name."
            )


def _claim(path: Path, taken: dict[object, str]) -> None:
    if (identity := _identity(path)) in taken:
        raise SettingsError(f"Writing {path} would overwrite {taken[identity]}. Choose another name.")
    taken[identity] = f"the other output {path}"


def _protect_bags(mcap: Path, bag: Path | None) -> None:
    """It may replace an earlier result, but no recording, and may not pass for a part of one."""
    from contact_flow_filter.recording.output_bag import is_output_bag

    for path in (mcap.absolute(), Path(os.path.realpath(mcap))):
        if is_bag_name(path.name) and path.suffix.lower() != ".mcap":
            raise SettingsError(f"{mcap} is named like another kind of bag file. End its name in .mcap.")
        others = [file for file in _files_of_bag(path) if file.name != path.name]
        if (
            (bag and _identity(bag) == _identity(path.parent))
            or any(file.name == METADATA for file in others)
            or any(_series(file) == _series(path) and not is_output_bag(file) for file in others)
        ):
            raise SettingsError(f"{mcap} would pass for a part of the bag beside it. Choose another folder.")
    if mcap.is_file() and mcap.stat().st_size and not is_output_bag(mcap):
        raise SettingsError(
            f"Writing {mcap} would overwrite a file that replay did not write, perhaps a recording. "
            "Choose another name, or remove it."
        )


def _series(file: Path) -> str:
    return re.sub(r"(_\d+)?\.mcap.*", "", file.name, flags=re.IGNORECASE)


def _files_of_bag(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    return [file for file in folder.glob("*") if is_bag_name(file.name)]


def files_of_arm(urdf: Urdf, settings: Settings) -> Iterator[Path]:
    """The description, and every file that it names, whether or not this run needs it."""
    if settings.urdf:
        yield expanded(settings.urdf)
    yield from urdf.includes
    named = {expanded(settings.tool.shape.strip())} if settings.tool.shape.strip() else set()
    for name in {
        settings.tool.shape,
        *(element.attrib["filename"] for element in urdf.root.iterfind(".//*[@filename]")),
    }:
        with suppress(RobotError, OSError):
            named.add(urdf.resolve(name))
    yield from named
    for folder in {file.parent for file in named}:
        for pattern in _BESIDE_A_MESH:
            yield from folder.glob(pattern)


def files_of_estimator(settings: Settings) -> Iterator[Path]:
    yield from shipped_models()
    if settings.flow.model not in ("auto", "none"):
        yield expanded(settings.flow.model)
    if settings.calibration:
        yield expanded(settings.calibration)
    if settings.regions.file:
        yield expanded(settings.regions.file)


def _identity(path: Path) -> object:
    resolved = os.path.realpath(path)  # as it will be written: `new/../a` is `a`
    try:
        status = os.stat(resolved)
    except OSError:
        return resolved
    return status.st_dev, status.st_ino
