"""An estimator's results on one unbroken timeline, on which missing data is blindness."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from contact_flow_filter.estimator import ContactEstimator
from contact_flow_filter.regions.panel import Buttons
from contact_flow_filter.robot.fingers import Shifts
from contact_flow_filter.values import Array, Belief, Contact, Fault

GAP = Fault(
    "no_joint_states",
    "No joint states came. Check the driver, the network and the recorder's load.",
)
_LONGEST_STEP = 0.11  # [s] between stamps; a driver that stamps on receipt may pause for 0.1 s
_SOON = 0.001  # [s] after the last sample, a gap begins


class Moment(NamedTuple):
    """What holds from `time` until the next moment. The arrays are None while blind."""

    stamp: int
    """[ns]"""
    time: float
    """[s] on the run's timeline, which goes on where the stamps jump back."""
    result: list[Contact] | Fault
    position: Array | None = None
    """Of the joints."""
    torque: Array | None = None
    """External, on each joint; None without torque sensors."""
    wrench: Array | None = None
    """External, about the root link's origin; None without a base sensor."""
    wrist: Array | None = None
    """External, in the wrist sensor's frame; None without one."""
    mount: Array | None = None
    """As `ContactEstimator.mount_pose`."""
    fingers: Shifts | None = None
    buttons: Buttons | None = None
    belief: Belief | None = None
    """Only in moments that are kept for display."""

    @property
    def contacts(self) -> list[Contact]:
        return [] if isinstance(self.result, Fault) else self.result


def moment_of(estimator: ContactEstimator, stamp: int, time: float, result: list[Contact] | Fault) -> Moment:
    """Right after `add_joints` gave `result`."""
    observation, buttons = estimator.observation, estimator.buttons()
    if observation is None or isinstance(result, Fault) or isinstance(buttons, Fault):
        return Moment(stamp, time, result)
    external = estimator.external_torque, estimator.external_wrench, estimator.external_wrist_wrench
    return Moment(
        stamp,
        time,
        result,
        observation.position,
        *external,
        estimator.mount_pose,
        estimator.finger_shifts,
        buttons,
    )


def on_timeline(moments: Iterable[Moment], start: float = 0.0, silence: float = 0.0) -> Iterator[Moment]:
    """Time them by their stamps from `start`, with a `GAP` wherever some are missing.

    A stamp that jumps is believed only if the next one follows it. `silence` is how long the recording went
    on after the last sample [s].
    """
    latest: int | None = None
    time, suspect = start, None

    def jump(to: Moment) -> Iterator[Moment]:
        nonlocal latest, time
        assert latest is not None
        if to.stamp > latest:
            yield Moment(latest + round(1e9 * _SOON), time + _SOON, GAP)
            time += (to.stamp - latest) / 1e9
        latest = to.stamp
        yield to._replace(time=time)

    for moment in moments:
        latest = moment.stamp if latest is None else latest
        if suspect:
            follows = 0 <= moment.stamp - suspect.stamp < abs(moment.stamp - latest)
            yield from jump(suspect) if follows else [suspect._replace(time=time)]
            suspect = None
        step = (moment.stamp - latest) / 1e9
        if abs(step) > _LONGEST_STEP:
            suspect = moment
            continue
        if step > 0:
            latest, time = moment.stamp, time + step
        yield Moment(moment.stamp, time, *moment[2:])
    if suspect:
        yield from jump(suspect)
    if latest is not None and silence:
        yield from jump(Moment(latest + round(1e9 * silence), 0.0, GAP))
