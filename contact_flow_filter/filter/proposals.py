"""What the filter asks of a source of dual particles, and what it gets back."""

from typing import NamedTuple, Protocol

from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.values import Array


class Request(NamedTuple):
    """Which one or two contacts would explain this residual?"""

    channels: Channels
    poses: Array
    residual: Array
    covariance: Array
    pairs: bool
    """Whether two contacts are of any use."""


class Proposals(NamedTuple):
    """Pairs of contacts, each in its body's frame. One contact is a repeated point."""

    faces: Array
    """(samples, 2)"""
    points: Array
    """(samples, 2, 3)"""
    forces: Array
    costs: Array
    """Minus the log-likelihood; (samples,)."""


class Proposer(Protocol):
    def ask(self, request: Request) -> bool:
        """Start on a request, unless still busy with the last. Returns at once."""

    def answer(self) -> Proposals | None:
        """The distinct proposals for the last request, best first, once; None until they are ready."""
