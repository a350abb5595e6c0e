"""Write the parameter reference and the annotated parameter file from the settings: make docs"""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path

from pydantic.fields import FieldInfo

from contact_flow_filter.settings import Settings, declared

ROOT = Path(__file__).parents[1]
_MARK = "<!-- 'make docs' writes all below from contact_flow_filter/settings.py. -->\n"
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤"}


def limits(field: FieldInfo) -> str:
    found = [
        (sign, getattr(item, key))
        for item in field.metadata
        for key, sign in _BOUNDS.items()
        if hasattr(item, key)
    ]
    return ", ".join(f"{sign} {value:g}" for sign, value in found)


def reference() -> Iterator[str]:
    defaults = Settings().to_parameters()
    yield from ("", "| Name | Default | Range | Meaning |", "| --- | --- | --- | --- |")
    for name, field in declared():
        yield f"| `{name}` | `{json.dumps(defaults[name])}` | {limits(field)} | {field.description} |"


def annotated() -> Iterator[str]:
    defaults, group = Settings().to_parameters(), ""
    yield "# Every parameter, at its default. Copy this file, and keep only what you change."
    yield from ("# 'make docs' writes it from contact_flow_filter/settings.py.", "/**:", "  ros__parameters:")
    for name, field in declared():
        own, _, leaf = name.rpartition(".")
        if own != group:
            yield from ("", f"    {(group := own)}:")
        indent = " " * (6 if own else 4)
        yield textwrap.fill(
            field.description or "", 100, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# "
        )
        items = "0.0, 0.0, 0.0" if own == "wrench_sensor" else "first, second"
        example = f"# {leaf}: [{items}]"  # ROS refuses an empty list
        yield indent + (f"{leaf}: {json.dumps(defaults[name])}" if defaults[name] != [] else example)


def generated() -> dict[Path, str]:
    page = ROOT / "docs" / "parameters.md"
    return {
        page: page.read_text("utf-8").partition(_MARK)[0] + _MARK + "\n".join(reference()) + "\n",
        ROOT / "config" / "contact_flow_filter.yaml": "\n".join(annotated()) + "\n",
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
