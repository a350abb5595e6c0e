"""Reading a URDF, and finding the files that it names."""

import os
import re
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import pinocchio as pin

from contact_flow_filter.errors import RobotError
from contact_flow_filter.files import PACKAGE, expanded, share_directory
from contact_flow_filter.values import Array

MAX_URDF_BYTES = 20_000_000
MAX_NESTING = 100
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_BARE_AMPERSAND = re.compile(rb"&(?!#?\w+;|\0)")


@dataclass(frozen=True)
class Urdf:
    root: ElementTree.Element
    source: str
    """Names the description in messages."""
    folder: Path | None = None
    """Where relative paths start; a description from a topic has none."""
    includes: tuple[Path, ...] = ()
    """The other files that a xacro file was expanded from."""

    @classmethod
    def from_file(cls, path: Path | str) -> "Urdf":
        """A URDF, or a xacro file with its arguments at their defaults."""
        path = expanded(path)
        try:
            with path.open("rb") as file:
                content = file.read(MAX_URDF_BYTES + 1)
        except OSError as error:
            raise RobotError(f"Cannot read the URDF {path}: {error.strerror}. Check the path.") from error
        urdf = cls(_parse(content, str(path)), str(path), path.absolute().parent)
        if not _is_xacro(urdf.root):
            return urdf
        return urdf._expanded(path)

    @classmethod
    def from_text(cls, text: str | bytes, source: str, folder: Path | None = None) -> "Urdf":
        """Macros are programs, so those in text from a topic or a bag are not run."""
        root = _parse(text, source)
        if _is_xacro(root):
            raise RobotError(f"{source} has xacro macros in it. Expand them, or give the xacro file itself.")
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

    def _expanded(self, path: Path) -> "Urdf":
        import xacro
        from xacro import substitution_args

        # xacro has no other way to find packages without ROS, or beside the file.
        finders = substitution_args._eval_find, substitution_args._eval_dict["find"]
        substitution_args._eval_find = substitution_args._eval_dict["find"] = self._find_package
        try:
            text = xacro.process_file(str(path.absolute())).toxml()
        except Exception as error:  # its expressions are Python, and can raise anything
            raise RobotError(
                f"xacro cannot expand {path}: {' '.join(str(error).split())}. "
                f"Mend that, or expand it with its arguments: xacro {path} name:=value > arm.urdf"
            ) from error
        finally:
            substitution_args._eval_find, substitution_args._eval_dict["find"] = finders
        expanded = self.from_text(text, self.source, self.folder)
        return replace(expanded, includes=tuple(map(Path, xacro.all_includes)))

    def _find_package(self, package: str) -> str:
        for folder in self._package_folders(package):
            manifest = folder / "package.xml"
            if (folder.name == package and folder.is_dir()) or (
                manifest.is_file() and ElementTree.parse(manifest).findtext("name") == package
            ):
                return str(folder)
        raise RobotError(f"the package '{package}' is neither in a sourced workspace nor around the file")

    def _package_folders(self, package: str) -> list[Path]:
        # The ament index is a folder layout, so reading it needs no ROS.
        prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
        folders = [Path(prefix, "share", package) for prefix in prefixes]
        if package == PACKAGE:
            folders.append(share_directory())
        parents = [self.folder, *self.folder.parents] if self.folder else []
        return folders + [parent / package for parent in parents] + parents


def _parse(text: str | bytes, source: str) -> ElementTree.Element:
    """As leniently as urdfdom: prefixes are part of a name, and a comment may hold anything."""
    if len(text) > MAX_URDF_BYTES:
        raise RobotError(f"{source} is over {MAX_URDF_BYTES // 10**6} MB. Is it a URDF?")
    content = text.encode() if isinstance(text, str) else text
    content = _COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), content.removeprefix(BOM_UTF8))
    builder, depth = ElementTree.TreeBuilder(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_NESTING:
            raise RobotError(f"{source} nests its elements over {MAX_NESTING} deep. Is it a URDF?")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    parser = expat.ParserCreate("utf-8" if isinstance(text, str) else None)
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.buffer_text = builder.data, True
    try:
        parser.Parse(_BARE_AMPERSAND.sub(b"&amp;", content.lstrip()), True)
    except (expat.ExpatError, ValueError, LookupError) as error:  # the last two for an unknown encoding
        raise RobotError(f"{source} is not valid XML ({error}). Give the arm's URDF.") from error
    root = builder.close()
    if root.tag != "robot":
        raise RobotError(f"{source} is not a URDF: it starts with <{root.tag}>, not <robot>.")
    return root


def _is_xacro(root: ElementTree.Element) -> bool:
    """Other programs' elements, such as <gazebo>, have substitutions of their own."""
    ours = (part for part in root if part.tag in ("link", "joint") or part.tag.startswith("xacro:"))
    return any(
        element.tag.startswith("xacro:") or any("${" in v or "$(" in v for v in element.attrib.values())
        for part in ours
        for element in part.iter()
    )


def numbers(element: ElementTree.Element | None, attribute: str, default: str) -> Array:
    """A URDF attribute that holds as many finite numbers as `default`."""
    if element is None or (text := element.get(attribute)) is None:
        return np.array(default.split(), dtype=float)
    with suppress(ValueError):
        values = np.array(text.split(), dtype=float).reshape(len(default.split()))
        if np.all(abs(values) < np.inf):
            return values
    raise RobotError(
        f'The URDF has <{element.tag} {attribute}="{text[:80]}">. '
        f'Write finite numbers with decimal points, as many as in "{default}".'
    )


def pose_from(xyz: Array, rpy: Array) -> Array:
    """A homogeneous transform, from URDF's translation and fixed-axis roll, pitch and yaw."""
    return np.array(pin.SE3(pin.rpy.rpyToMatrix(rpy), xyz).homogeneous)


def origin_of(element: ElementTree.Element) -> Array:
    origin = element.find("origin")
    return pose_from(numbers(origin, "xyz", "0 0 0"), numbers(origin, "rpy", "0 0 0"))


def mass_of(link: ElementTree.Element) -> pin.Inertia:
    """A link's inertia in its own frame."""
    inertial = link.find("inertial")
    if inertial is None:
        return pin.Inertia.Zero()
    mass, tensor = numbers(inertial.find("mass"), "value", "0")[0], inertial.find("inertia")
    if mass < 0:
        raise RobotError(f"Link '{link.get('name')}' has the negative mass {mass:g}. Mend the URDF.")
    xx, xy, xz, yy, yz, zz = (numbers(tensor, f"i{k}", "0")[0] for k in ("xx", "xy", "xz", "yy", "yz", "zz"))
    about_centre = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    return pin.SE3(origin_of(inertial)).act(pin.Inertia(mass, np.zeros(3), about_centre))
