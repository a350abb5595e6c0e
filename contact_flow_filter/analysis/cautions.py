"""What was amiss with the input although the estimator worked, such as a channel that it dropped."""

import math
import re
from collections.abc import Callable

_EVERY = 0.1  # [s]


class Cautions:
    def __init__(self, notes: Callable[[], list[str]]) -> None:
        self._notes, self._asked_at = notes, -math.inf
        self._first: dict[str, str] = {}

    def look(self, time: float) -> None:
        if time - self._asked_at >= _EVERY:
            self._asked_at = time
            for note in self._notes():
                # A figure in a note may change, but one in a joint's name tells two notes apart.
                self._first.setdefault(re.sub(r"[-+]?\b\d[\d.]*", "", note), f"First at {time:.1f} s: {note}")

    @property
    def lines(self) -> list[str]:
        return list(self._first.values())
