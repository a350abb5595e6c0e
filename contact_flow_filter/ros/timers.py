"""The process's timers, which run between messages and by the wall clock: simulated time may stand still.

The executor would queue its own behind every message that came meanwhile. After a slow start, or while the
input outruns a node, that node would then answer for seconds without a look at its state or its subscribers.
"""

import sched
from collections.abc import Callable
from typing import Any

_IDLE = 0.1  # [s]
_schedule = sched.scheduler()


def every(period: float, callback: Callable[[], None]) -> None:
    def run() -> None:
        callback()
        every(period, callback)

    _schedule.enter(period, 0, run)


def spin_once(executor: Any) -> None:
    """The timers that are due, then a message if one comes before the next is."""
    executor.spin_once(timeout_sec=min(_schedule.run(blocking=False) or _IDLE, _IDLE))
