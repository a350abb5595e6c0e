"""Estimates as CSV: by sample, by contact, and the external torques."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.analysis.touches import Touch, TouchLog
from contact_flow_filter.values import Array, Contact, Fault

_WHERE = (
    "x",
    "y",
    "z",
    "fx",
    "fy",
    "fz",
    "probability",
    "kind",
    "tx",
    "ty",
    "tz",
    "link_x",
    "link_y",
    "link_z",
)
COLUMNS = ("stamp", "id", "link", *_WHERE, "fault")
TOUCH_COLUMNS = ("stamp", "id", "link", *_WHERE, "start", "duration", "force", "peak_force", "link_share")
_BASE = ("base_fx", "base_fy", "base_fz", "base_tx", "base_ty", "base_tz")


class _Table:
    def __init__(self, file: TextIO, columns: Iterable[str]) -> None:
        self._write = csv.writer(file, lineterminator="\n").writerow
        self._write(columns)

    def finish(self) -> None:
        pass


class SampleTable(_Table):
    """A row for each contact at each sample, and one for each blind sample."""

    def __init__(self, file: TextIO) -> None:
        super().__init__(file, COLUMNS)

    def add(self, moment: Moment) -> None:
        if isinstance(moment.result, Fault):
            self._write([_seconds(moment.stamp), -1, *[""] * (len(COLUMNS) - 3), moment.result.name])
        for contact in moment.contacts:
            self._write([_seconds(moment.stamp), *_cells(contact), ""])


class TouchTable(_Table):
    """A row for each contact, in the order in which they began."""

    def __init__(self, file: TextIO) -> None:
        super().__init__(file, TOUCH_COLUMNS)
        self._log = TouchLog()
        self._rows: list[tuple[float, list[object]]] = []

    def add(self, moment: Moment) -> None:
        self._rows += map(self._row, self._log.add(moment))

    def finish(self) -> None:
        self._rows += map(self._row, self._log.finish())
        for _, row in sorted(self._rows, key=lambda pair: pair[0]):
            self._write(row)

    @staticmethod
    def _row(touch: Touch) -> tuple[float, list[object]]:
        numbers = touch.start, touch.end - touch.start, touch.force, touch.peak, touch.link_share
        cells = _cells(touch.contact._replace(probability=touch.probability))
        return touch.start, [_seconds(touch.stamp), *cells, *(f"{x:.3f}" for x in numbers)]


class TorqueTable(_Table):
    """A row for each sample."""

    def __init__(self, file: TextIO, joint_names: Sequence[str], with_base: bool) -> None:
        self._names = [*map(as_text, joint_names), *(_BASE if with_base else ())]
        super().__init__(file, ["stamp", *self._names, "fault"])

    def add(self, moment: Moment) -> None:
        cells = [*_fixed(moment.torque, 4), *_fixed(moment.wrench, 4)] or [""] * len(self._names)
        fault = moment.result.name if isinstance(moment.result, Fault) else ""
        self._write([_seconds(moment.stamp), *cells, fault])


def _cells(contact: Contact) -> list[object]:
    return [
        contact.id,
        as_text(contact.link),
        *_fixed(contact.position, 5),
        *_fixed(contact.force, 3),
        f"{contact.probability:.3f}",
        "push",
        *["0.000"] * 3,
        *_fixed(contact.point_in_link, 5),
    ]


def _fixed(values: Array | None, digits: int) -> list[str]:
    return [] if values is None else [f"{x:.{digits}f}" for x in values.tolist()]


def _seconds(stamp: int) -> str:
    return f"{stamp // 10**9}.{stamp % 10**9:09d}"


def as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return "'" + name if name[:1] in "=+-@\t\r" else name
