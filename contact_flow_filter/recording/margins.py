"""How a bag's joint states lie within the stretch that is read."""

from collections import deque

from contact_flow_filter.messages.decoding import JOINT_STATE
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.recording.bag_file import absolute

_SLACK = 10**9  # [ns] by which a recorder's topics may end apart


def margins(bag: Bag) -> tuple[float, float]:
    """When the first one came, from the bag's start; and how long the bag goes on without them [s]."""
    topics, (first, last) = {(absolute(bag.joint_topic), JOINT_STATE)}, bag.window()
    earliest = next((time for time, _, _ in bag.read(topics, first, last)), None)
    if earliest is None:
        return bag.start, 0.0
    span = _SLACK
    while not (final := deque(bag.read(topics, max(first, last - span), last), maxlen=1)):
        span *= 2
    return bag.start + (earliest - first) / 1e9, (last - final[0][0]) / 1e9 if span > _SLACK else 0.0
