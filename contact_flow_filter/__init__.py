"""Contacts on a robot arm, from its joint torque sensors and a base force/torque sensor."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from contact_flow_filter.errors import ContactFlowError
    from contact_flow_filter.estimator import ContactEstimator
    from contact_flow_filter.files import reference_urdf
    from contact_flow_filter.regions.panel import Buttons
    from contact_flow_filter.settings import Payload, Settings, Tool
    from contact_flow_filter.values import Belief, Contact, Fault

__all__ = [
    "Belief",
    "Buttons",
    "Contact",
    "ContactEstimator",
    "ContactFlowError",
    "Fault",
    "Payload",
    "Settings",
    "Tool",
    "reference_urdf",
]

_MODULES = {
    "Belief": "values",
    "Buttons": "regions.panel",
    "Contact": "values",
    "ContactEstimator": "estimator",
    "ContactFlowError": "errors",
    "Fault": "values",
    "Payload": "settings",
    "Settings": "settings",
    "Tool": "settings",
    "reference_urdf": "files",
}

# On import, ONNX Runtime would store a device id in the home folder, and report its use.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and training load neither numba nor Pinocchio."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
