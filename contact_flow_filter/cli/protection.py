"""No output may take the place of an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from contact_flow_filter.errors import RobotError, SettingsError
from contact_flow_filter.files import expanded, is_stream, share_directory, shipped_models
from contact_flow_filter.recording.bag_folder import is_bag_name
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings

_BESIDE_A_MESH = ("*.bin", "*.mtl")  # glTF's triangles and OBJ's materials


def protect(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Files are compared, not their names, so no link or other spelling gets past."""
    presets = (share_directory() / "config" / "presets").glob("*.yaml")
    taken = {_identity(path): f"the input {path}" for path in (*presets, *inputs)}
    for path in outputs:
        if path is None or is_stream(path):
            continue
        if (identity := _identity(path)) in taken:
            raise SettingsError(f"Writing {path} would overwrite {taken[identity]}. Choose another name.")
        if is_bag_name(path.name) or is_bag_name(os.path.basename(os.path.realpath(path))):
            raise SettingsError(
                f"{path} is named like a bag's file, and could overwrite or spoil one. Choose another name."
            )
        taken[identity] = f"the other output {path}"


def files_of_bag(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    return [path, *(file for file in folder.glob("*") if is_bag_name(file.name))]


def files_of_arm(urdf: Urdf, settings: Settings) -> Iterator[Path]:
    """The description, and every file that it names, whether or not this run needs it."""
    if settings.urdf:
        yield expanded(settings.urdf)
    yield from urdf.includes
    named = set()
    for name in {element.attrib["filename"] for element in urdf.root.iterfind(".//*[@filename]")}:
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


def _identity(path: Path) -> object:
    resolved = os.path.realpath(path)  # as it will be written: `new/../a` is `a`
    try:
        status = os.stat(resolved)
    except OSError:
        return resolved
    return status.st_dev, status.st_ino
