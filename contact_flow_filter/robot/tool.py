"""The shape of a tool that the URDF lacks."""

import math
from xml.etree import ElementTree

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.files import expanded
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.shapes import MAX_MESH_BYTES, Shape

LARGEST = 2.0
"""Of a tool's sizes [m]."""
_SIZES = {"box": "X Y Z", "cylinder": "RADIUS LENGTH", "capsule": "RADIUS LENGTH", "sphere": "RADIUS"}


def tool_shapes(arm: Arm) -> list[Shape]:
    """One, or none."""
    if not (tool := arm.tool):
        return []
    text, file = tool.shape.strip(), None
    kind, *words = text.lower().replace(", ", " ").split()
    if kind in _SIZES and not expanded(text).is_file():
        geometry = _primitive(kind, words, text)
    else:
        file = arm.urdf.resolve(text) if "://" in text else expanded(text)
        if not file.is_file():
            forms = ", ".join(f"'{name} {sizes}'" for name, sizes in _SIZES.items())
            raise SettingsError(
                f"tool.shape is '{text[:200]}', which is no file. Give a mesh, or one of {forms}."
            )
        if file.stat().st_size > MAX_MESH_BYTES:
            raise SettingsError(f"The mesh {file} is over {MAX_MESH_BYTES // 10**6} MB. Simplify it.")
        geometry = ElementTree.Element("mesh", scale=f"{tool.scale} {tool.scale} {tool.scale}")
    return [Shape(tool.name, *arm.links[tool.name], geometry, file, True)]


def _primitive(kind: str, words: list[str], text: str) -> ElementTree.Element:
    names = _SIZES[kind].lower().split()
    try:
        sizes = [float(word) for word in words]
    except ValueError:
        sizes = [math.nan]
    if len(sizes) != len(names) or not all(0 < size <= LARGEST for size in sizes):
        raise SettingsError(
            f"tool.shape is '{text[:200]}'. Write it as '{kind} {_SIZES[kind]}', in metres with decimal "
            f"points, above 0 and at most {LARGEST:g}."
        )
    return ElementTree.Element(
        kind, {"size": " ".join(words)} if kind == "box" else dict(zip(names, words, strict=True))
    )
