"""Reading a URDF, and finding the files that it names."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pinocchio as pin

from contact_flow_filter.errors import RobotError
from contact_flow_filter.files import PACKAGE, share_directory
from contact_flow_filter.values import Array

MAX_URDF_BYTES = 20_000_000


@dataclass(frozen=True)
class Urdf:
    root: ElementTree.Element
    source: str
    """Names the description in messages."""
    folder: Path | None = None
    """Where relative paths start; a description from a topic has none."""

    @classmethod
    def from_file(cls, path: Path | str) -> "Urdf":
        path = Path(path).expanduser()
        try:
            with path.open("rb") as file:
                content = file.read(MAX_URDF_BYTES + 1)
        except OSError as error:
            raise RobotError(f"Cannot read the URDF {path}: {error.strerror}. Check the path.") from error
        return cls.from_text(content, str(path), path.absolute().parent)

    @classmethod
    def from_text(cls, text: str | bytes, source: str, folder: Path | None = None) -> "Urdf":
        if len(text) > MAX_URDF_BYTES:
            raise RobotError(f"{source} is over {MAX_URDF_BYTES // 10**6} MB. Is it a URDF?")
        try:
            root = ElementTree.fromstring(text.lstrip())
        except ElementTree.ParseError as error:
            raise RobotError(f"{source} is not valid XML ({error}). Give the arm's URDF.") from error
        if root.tag != "robot":
            raise RobotError(f"{source} is not a URDF: it starts with <{root.tag}>, not <robot>.")
        if any("xacro" in e.tag or any("${" in v for v in e.attrib.values()) for e in root.iter()):
            raise RobotError(f"{source} is a xacro file. Expand it first: xacro {source} > arm.urdf")
        return cls(root, source, folder)

    @property
    def text(self) -> str:
        return ElementTree.tostring(self.root, encoding="unicode")

    def resolve(self, name: str) -> Path:
        """The file that a mesh's `filename` stands for."""
        if name.startswith("package://"):
            package, _, inside = name.removeprefix("package://").partition("/")
            candidates = [folder / inside for folder in self._package_folders(package)]
            remedy = f"Source the workspace that has '{package}', or keep the URDF inside that package."
        else:
            path = name.removeprefix("file://")
            candidates = [(self.folder or Path()) / spelling for spelling in (path, unquote(path))]
            remedy = "Mend the path; a relative one starts at the URDF's folder."
        for candidate in candidates:
            if candidate.is_file():
                return candidate
        raise RobotError(f"Cannot find the mesh {name}, which {self.source} names. {remedy}")

    def _package_folders(self, package: str) -> list[Path]:
        # The ament index is a folder layout, so reading it needs no ROS.
        prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
        folders = [Path(prefix, "share", package) for prefix in prefixes]
        if package == PACKAGE:
            folders.append(share_directory())
        parents = [self.folder, *self.folder.parents] if self.folder else []
        return folders + [parent / package for parent in parents] + parents


def numbers(element: ElementTree.Element | None, attribute: str, default: str) -> Array:
    """A URDF attribute that holds as many numbers as `default`."""
    text = default if element is None else element.get(attribute, default)
    try:
        return np.array(text.split(), dtype=float).reshape(len(default.split()))
    except ValueError as error:
        raise RobotError(f'The URDF has {attribute}="{text}". Write it like "{default}".') from error


def pose_from(xyz: Array, rpy: Array) -> Array:
    """A homogeneous transform, from URDF's translation and fixed-axis roll, pitch and yaw."""
    return np.array(pin.SE3(pin.rpy.rpyToMatrix(rpy), xyz).homogeneous)


def origin_of(element: ElementTree.Element) -> Array:
    origin = element.find("origin")
    return pose_from(numbers(origin, "xyz", "0 0 0"), numbers(origin, "rpy", "0 0 0"))
