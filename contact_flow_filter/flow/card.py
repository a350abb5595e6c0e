"""What a model file says about itself, and the names of its inputs."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from contact_flow_filter.errors import ModelError
from contact_flow_filter.values import WRENCH, Array

FORMAT_VERSION = 2
METADATA_KEY = "contact_flow_filter"
INPUTS = ("poses", "residual", "noise", "sensors", "two", "uniform", "normal")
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


def as_version_1(inputs: dict[str, Array]) -> dict[str, Array]:
    """Such a model needs joint torques. It knows their mean noise alone, and always may draw two contacts."""
    variances = np.square(inputs["noise"][..., WRENCH:]).sum(axis=1)
    kept = {name: inputs[name] for name in ("poses", "residual", "uniform", "normal")}
    return kept | {"noise": np.sqrt(variances.mean(1, keepdims=True)), "has_wrench": inputs["sensors"][:, :1]}
