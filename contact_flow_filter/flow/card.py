"""What a model file says about itself, and the names of its inputs."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from contact_flow_filter.errors import ModelError

FORMAT_VERSION = 1
METADATA_KEY = "contact_flow_filter"
INPUTS = ("poses", "residual", "noise", "has_wrench", "uniform", "normal")
OUTPUTS = ("bodies", "points")


@dataclass(frozen=True)
class ModelCard:
    arm: str
    signature: list[Any]
    """The arm's kinematics; see `robot.kinematics.signature`."""
    notes: str = ""
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str, source: str) -> "ModelCard":
        try:
            fields = json.loads(text)
            if fields["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{source} is from a newer release of contact_flow_filter. Upgrade.")
            return cls(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise ModelError(f"{source} is not a model from 'contact-flow-filter train'.") from error
