"""Estimates as CSV."""

import csv
from collections import Counter
from typing import Any, TextIO

from contact_flow_filter.values import Contact, Fault

COLUMNS = ("stamp", "id", "link", "x", "y", "z", "fx", "fy", "fz", "probability")


class CsvWriter:
    def __init__(self, file: TextIO) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(COLUMNS)
        self.samples = 0
        self.ids: set[int] = set()
        self.blind: Counter[str] = Counter()
        self.reasons: dict[str, str] = {}
        """For each fault's name, its first message."""

    def write(self, stamp: Any, result: list[Contact] | Fault) -> None:
        self.samples += 1
        seconds = f"{stamp.sec}.{stamp.nanosec:09d}"
        if isinstance(result, Fault):
            self.blind[result.name] += 1
            self.reasons.setdefault(result.name, result.message)
            self._writer.writerow([seconds, -1] + [""] * (len(COLUMNS) - 2))
            return
        for contact in result:
            self.ids.add(contact.id)
            # A spreadsheet would run a name that starts like a formula.
            link = "'" + contact.link if contact.link[:1] in "=+-@\t\r" else contact.link
            position, force = contact.position.tolist(), contact.force.tolist()
            numbers = [f"{x:.5f}" for x in position] + [f"{x:.3f}" for x in (*force, contact.probability)]
            self._writer.writerow([seconds, contact.id, link, *numbers])
