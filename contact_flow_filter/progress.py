"""How long jobs tell their callers how far they are."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Progress = Callable[[Sequence[Any], str], Iterable[Any]]
"""Wraps the items of a job, given its title."""


def no_progress(items: Sequence[Any], title: str) -> Iterable[Any]:
    return items


def in_lines(write: Callable[[str], object]) -> Progress:
    """For logs: a line after a second, then at ever longer intervals. A quick job stays silent."""

    def progress(items: Sequence[Any], title: str) -> Iterator[Any]:
        started, due = time.monotonic(), 1.0
        for done, item in enumerate(items):
            if (elapsed := time.monotonic() - started) > due:
                write(f"{title}: {100 * done // len(items)}%")
                due = elapsed + min(2 * elapsed, 60.0)
            yield item

    return progress
