"""What a region is, and the file that lists them."""

import math
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.settings import Triple
from contact_flow_filter.yaml_file import read_yaml

MOST_REGIONS = 100
MAX_FILE_BYTES = 1_000_000


class Region(BaseModel):
    """The skin within `radius` of `point`, or of the line from `point` to `to`. Both are in `link` [m]."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    name: str = Field(pattern=r"^[^=\r\n]+$", max_length=100)
    kind: Literal["button", "slider", "zone"] = "button"
    link: str
    point: Triple | None = None
    """A zone without one is its whole link."""
    to: Triple | None = None
    radius: float = Field(default=0.04, ge=0.005, le=1)
    threshold: float = Field(default=5.0, gt=0, le=10_000)
    """The force that presses it [N]. In a zone, a lighter contact is expected."""

    @model_validator(mode="after")
    def _whole(self) -> "Region":
        if self.point is None and (self.kind != "zone" or self.to):
            raise ValueError("it needs a 'point'")
        if self.kind == "slider" and not (self.point and self.to and math.dist(self.point, self.to) >= 0.02):
            raise ValueError("a slider needs a 'to' at least 2 cm from its 'point'")
        return self

    def to_yaml(self) -> str:
        """One more line of the file."""
        fields = self.model_dump(mode="json", exclude_none=True)
        return "- " + yaml.safe_dump(fields, default_flow_style=True, sort_keys=False, width=math.inf)


def read_regions(path: Path) -> list[Region]:
    return regions_from(read_yaml(path, "regions file", MAX_FILE_BYTES, SettingsError), str(path))


def regions_from(entries: Any, source: str) -> list[Region]:
    entries = [] if entries is None else entries
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise SettingsError(
            f"{source} must be a list of regions, such as: "
            f"- {{name: start, link: link_5, point: [0, 0.06, 0]}}"
        )
    if len(entries) > MOST_REGIONS:
        raise SettingsError(f"{source} has {len(entries)} regions. The most is {MOST_REGIONS}.")
    return [region_from(entry, f"Region {number} of {source}") for number, entry in enumerate(entries, 1)]


def region_from(fields: dict[str, Any], source: str) -> Region:
    try:
        return Region(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            problem = f"there is no '{first['loc'][0]}'. The keys are {', '.join(Region.model_fields)}"
        elif first["type"] == "missing":
            problem = f"it needs a '{first['loc'][0]}'"
        elif first["loc"]:
            problem = f"'{first['loc'][0]}' cannot be {reprlib.repr(first['input'])}. {problem}"
        raise SettingsError(f"{source}: {problem}.") from error


def thresholds_from(assignments: Iterable[str]) -> dict[str, float]:
    """From the parameter `regions.thresholds`."""
    thresholds = {}
    for assignment in filter(None, assignments):
        name, _, force = assignment.partition("=")
        try:
            thresholds[name.strip()] = float(force)
        except ValueError as error:
            raise SettingsError(
                f"Cannot read '{assignment}' in regions.thresholds. Write it as NAME=NEWTONS."
            ) from error
    return thresholds
