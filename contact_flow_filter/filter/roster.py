"""Which sets are reported as contacts, and under which ids."""

import itertools
import math

from contact_flow_filter.filter import summary
from contact_flow_filter.values import Array, Contact

_CONFIRMATION = 0.006  # [s] for which a further contact must hold before it is reported
_WARY_CONFIRMATION = 0.06  # the same, while it may be a sliding contact that has moved on


class Roster:
    def __init__(self, links: list[str], min_force: float) -> None:
        self._links, self._min_force = links, min_force
        self._ids = itertools.count()
        self._pressing_since: dict[int, float] = {}
        self._known: dict[int, int] = {}
        self.reported: dict[int, int] = {}
        """The id of each set that was last reported, by the set's label."""

    def clear(self) -> None:
        self._pressing_since, self._known, self.reported = {}, {}, {}

    def contacts(self, table: Array, time: float, wary: bool) -> list[Contact]:
        """From a table with the columns of `summary`; oldest first."""
        rows = {
            int(values[summary.LABEL]): (row, values)
            for row, values in zip(table, table.tolist(), strict=True)
        }
        self._relabel(list(rows))
        self._pressing_since = {
            label: self._pressing_since.get(label, time)
            for label, (_, values) in rows.items()
            if math.hypot(*values[summary.FORCE : summary.FORCE + 3])
            >= self._min_force * (0.75 if label in self.reported else 1.0)
        }
        contacts, reported = [], {}
        for label in self._confirmed(time, _WARY_CONFIRMATION if wary else _CONFIRMATION, len(rows)):
            row, values = rows[label]
            if label not in self._known:
                self._known[label] = next(self._ids)
            reported[label] = self._known[label]
            contacts.append(
                Contact(
                    reported[label],
                    self._links[int(values[summary.LINK])],
                    row[summary.POSITION : summary.POSITION + 3],
                    row[summary.FORCE : summary.FORCE + 3],
                    row[summary.NORMAL : summary.NORMAL + 3],
                    row[summary.COVARIANCE : summary.COVARIANCE + 9].reshape(3, 3),
                    values[summary.PROBABILITY],
                )
            )
        self.reported = reported
        return sorted(contacts, key=lambda contact: contact.id)

    def _confirmed(self, time: float, wait: float, sets: int) -> list[int]:
        """A further contact must wait, but not so as to leave a gap after the last one that was reported."""
        since = self._pressing_since
        ready = [
            label for label in since if label in self.reported or sets == 1 or time - since[label] >= wait
        ]
        return ready or (list(since)[:1] if self.reported else [])

    def _relabel(self, labels: list[int]) -> None:
        """When the lead passes to a particle that knows a set under another label, the id stays."""
        gone = [label for label in self.reported if label not in labels]
        if gone:
            new = [label for label in labels if label not in self.reported]
            for old, label in zip(gone, new, strict=False):
                self._known[label] = self.reported[label] = self.reported.pop(old)
                del self._known[old]
