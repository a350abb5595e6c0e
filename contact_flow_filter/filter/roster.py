"""Which sets are reported as contacts, and under which ids."""

import itertools
import math

from contact_flow_filter.filter import summary
from contact_flow_filter.values import Array, Contact

_CONFIRMATION = 0.006  # [s] for which a further contact must hold before it is reported
_MODESTY = 1.5  # a wide belief misses modes, so it is too sure; this power fits the simulated frequencies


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

    def contacts(self, table: Array, time: float) -> list[Contact]:
        """From a table with the columns of `summary`; oldest first."""
        self._relabel(table[:, summary.LABEL].tolist())
        contacts, reported, pressing = [], {}, {}
        for row in table:
            values = row.tolist()
            label = int(values[summary.LABEL])
            force = math.hypot(*values[summary.FORCE : summary.FORCE + 3])
            if force < self._min_force * (0.75 if label in self.reported else 1.0):
                continue
            pressing[label] = self._pressing_since.get(label, time)
            if label not in self.reported and len(table) > 1 and time - pressing[label] < _CONFIRMATION:
                continue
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
                    values[summary.PROBABILITY] ** _MODESTY,
                )
            )
        self.reported, self._pressing_since = reported, pressing
        return sorted(contacts, key=lambda contact: contact.id)

    def _relabel(self, labels: list[float]) -> None:
        """When the lead passes to a particle that knows a set under another label, the id stays."""
        gone = [label for label in self.reported if label not in labels]
        if gone:
            new = [int(label) for label in labels if label not in self.reported]
            for old, label in zip(gone, new, strict=False):
                self._known[label] = self.reported[label] = self.reported.pop(old)
                del self._known[old]
