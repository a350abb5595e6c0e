"""Estimates as CSV: by sample, by contact, and the external torques."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TextIO

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.analysis.touches import Touch, TouchLog
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Contact, Fault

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
_WRENCH = ("fx", "fy", "fz", "tx", "ty", "tz")
# A whole row is formatted in one step, which is quicker than cell by cell.
_CONTACT = "%d,%s,%.5f,%.5f,%.5f,%.3f,%.3f,%.3f,%.3f,%s,%.3f,%.3f,%.3f,%.5f,%.5f,%.5f"
_NO_CONTACT = "-1" + "," * _CONTACT.count(",")


class _Table:
    def __init__(self, file: TextIO, columns: Iterable[str]) -> None:
        self._write = file.write
        self._write(",".join(map(_cell, columns)) + "\n")

    def finish(self) -> None:
        pass


class SampleTable(_Table):
    """A row for each contact at each sample, and one for each blind sample."""

    def __init__(self, file: TextIO) -> None:
        super().__init__(file, COLUMNS)

    def add(self, moment: Moment) -> None:
        if isinstance(moment.result, Fault):
            self._write(f"{_seconds(moment.stamp)},{_NO_CONTACT},{moment.result.name}\n")
            return
        for contact in moment.result:
            self._write(f"{_seconds(moment.stamp)},{_cells(contact)},\n")


class TouchTable(_Table):
    """A row for each contact, in the order in which they began."""

    def __init__(self, file: TextIO) -> None:
        super().__init__(file, TOUCH_COLUMNS)
        self._log = TouchLog()
        self._rows: list[tuple[float, str]] = []

    def add(self, moment: Moment) -> None:
        self._rows += map(self._row, self._log.add(moment))

    def finish(self) -> None:
        self._rows += map(self._row, self._log.finish())
        for _, row in sorted(self._rows, key=lambda pair: pair[0]):
            self._write(row)

    @staticmethod
    def _row(touch: Touch) -> tuple[float, str]:
        numbers = touch.start, touch.end - touch.start, touch.force, touch.peak, touch.link_share
        cells = _cells(touch.contact._replace(probability=touch.probability))
        return touch.start, ",".join([_seconds(touch.stamp), cells, *(f"{x:.3f}" for x in numbers)]) + "\n"


class TorqueTable(_Table):
    """A row for each sample."""

    def __init__(self, file: TextIO, joint_names: Sequence[str], settings: Settings) -> None:
        sensors = ["base"] * settings.use_base_wrench + ["wrist"] * bool(settings.wrist_sensor.link)
        names = list(joint_names) * settings.use_joint_torques
        names += [f"{sensor}_{axis}" for sensor in sensors for axis in _WRENCH]
        super().__init__(file, ["stamp", *names, "fault"])
        self._numbers, self._blanks = "%.4f," * len(names), "," * len(names)

    def add(self, moment: Moment) -> None:
        parts = moment.torque, moment.wrench, moment.wrist
        values = [x for part in parts if part is not None for x in part.tolist()]
        cells = self._numbers % tuple(values) if values else self._blanks
        fault = moment.result.name if isinstance(moment.result, Fault) else ""
        self._write(f"{_seconds(moment.stamp)},{cells}{fault}\n")


def _cells(contact: Contact) -> str:
    assert contact.point_in_link is not None
    return _CONTACT % (
        contact.id,
        _cell(contact.link),
        *contact.position.tolist(),
        *contact.force.tolist(),
        contact.probability,
        contact.kind,
        *contact.moment.tolist(),
        *contact.point_in_link.tolist(),
    )


@cache
def _cell(name: str) -> str:
    """Quoted where it must be."""
    csv.writer(row := io.StringIO(), lineterminator="\n").writerow([as_text(name)])
    return row.getvalue().removesuffix("\n")


def _seconds(stamp: int) -> str:
    return "%d.%09d" % divmod(stamp, 10**9)  # noqa: UP031 (half the time)


def as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return "'" + name if name[:1] in "=+-@\t\r" else name
