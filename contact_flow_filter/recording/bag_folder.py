"""Which files make up a bag. They are believed over its metadata, which a recorder writes last or never."""

import logging
import re
from pathlib import Path, PurePath

import yaml

from contact_flow_filter.errors import RecordingError

METADATA = "metadata.yaml"
_PACKED = r"(?:\.(?:zstd?|gz|bz2|xz))?"
_NAME = re.compile(rf"(?P<stem>.+?)(?:\.orig)?\.(?P<kind>mcap|db3|bag)(?:\.active)?{_PACKED}", re.IGNORECASE)
_PART = re.compile(r"(?P<series>.*?)(?:_?\d{4}(?:-\d\d){5})?_(?P<number>\d+)")  # ROS 1 dates each part

logger = logging.getLogger(__name__)


def is_bag_name(name: str) -> bool:
    """Whether a file of this name is, or would be taken for, part of a bag."""
    return name == METADATA or bool(_NAME.fullmatch(re.sub(r"-(wal|shm|journal)$", "", name)))


def files_of(path: Path) -> list[Path]:
    """In the order recorded."""
    if path.name == METADATA:
        path = path.parent
    if not path.exists():
        raise RecordingError(
            f"There is no bag at {path}. Give a rosbag2 folder, or an .mcap, .db3 or .bag file."
        )
    if not path.is_dir():
        return [path]
    names = sorted((file.name for file in path.iterdir() if not file.name.startswith(".")), key=len)
    # The shortest name wins: playing or mending a bag leaves the compressed or the old file beside it.
    present = {key: path / name for name in reversed(names) if (key := _key(name))}
    if not present:
        inside = sorted(str(file.parent) for file in path.glob(f"*/{METADATA}"))
        remedy = f"Give one bag in it: {_some(inside)}" if inside else "Give the folder that has them"
        raise RecordingError(f"{path} has no .mcap, .db3 or .bag file. {remedy}.")

    listed = _listed(path / METADATA)
    if not listed.keys() & present.keys():  # no metadata, or the files were renamed
        parts = {_part(key) for key in present}
        if len({series for series, _ in parts}) > 1 or len(parts) < len(present):
            raise RecordingError(
                f"{path} holds several recordings: {_some(sorted(file.name for file in present.values()))}. "
                "Give one file, or put the parts of one recording in a folder of their own."
            )
    elif missing := [name for key, name in listed.items() if key not in present]:
        raise RecordingError(
            f"{path} lacks {_some(missing)}, which its {METADATA} lists. "
            f"Put that back, or remove {METADATA} to read the rest."
        )
    else:
        parts = set(map(_part, listed))
        recorded = {series for series, _ in parts}
        more = {key for key in present if _part(key)[0] in recorded and _part(key) not in parts}
        if strangers := sorted(present.pop(key).name for key in present.keys() - listed.keys() - more):
            logger.warning("%s in %s is left out: %s does not list it.", _some(strangers), path, METADATA)
        if present.keys() == listed.keys():
            return [present[key] for key in listed]
    keys = sorted(present, key=_part)
    if _part(keys[-1])[1] - _part(keys[0])[1] >= len(keys):
        logger.warning("Going by their numbers, some files of %s are missing.", path)
    return [present[key] for key in keys]


def _key(name: str) -> tuple[str, str] | None:
    """The same for a file and its compressed copy."""
    return (match["stem"], match["kind"].lower()) if (match := _NAME.fullmatch(name)) else None


def _part(key: tuple[str, str]) -> tuple[tuple[str, str], int]:
    """The recording that a file belongs to, and its number in it."""
    stem, kind = key
    if match := _PART.fullmatch(stem):
        return (match["series"], kind), int(match["number"])
    return (stem, kind), 0


def _listed(metadata: Path) -> dict[tuple[str, str], str]:
    try:
        paths = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        return {key: name for path in paths if (key := _key(name := PurePath(path).name))}
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
        return {}


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
