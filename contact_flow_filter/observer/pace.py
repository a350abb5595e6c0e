"""How often a stream's samples come, and when it counts as stopped."""

_STALE = 0.04  # [s]


def stale_after(*periods: float) -> float:
    """Seconds without a sample, for the slowest of some streams."""
    return max(_STALE, 5 * max(periods))


def paced(period: float, gap: float) -> float:
    """The running mean `period` after one more `gap`. A dropout counts only as a long gap."""
    return period + 0.05 * (min(gap, 3 * period) - period) if period else gap
