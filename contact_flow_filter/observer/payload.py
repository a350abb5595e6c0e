"""A load that the hand picks up by itself: how much of it the hand bears, and how much it may.

Its weight comes and goes within moments, so that one number is fitted to each measurement, within bounds that
the gripper sets. Its centre and its exact mass last, and are a block of the error model.
"""

import math

import numpy as np
import pinocchio as pin

from contact_flow_filter.observer.detector import SUSPECT, shrunk
from contact_flow_filter.observer.measurement import Measurement
from contact_flow_filter.observer.parameter_filter import Estimate
from contact_flow_filter.observer.unseen import FOLLOWED
from contact_flow_filter.robot.dynamics import BODY_PARAMETERS
from contact_flow_filter.values import Array

_HEAVIEST = 30.0  # [kg]
_USUAL = 2.0  # [kg] that may come or go unseen, while a push hides it
_OFF_CENTRE = 0.08  # [m] of its centre from the grip, along each axis; twice its radius of gyration
_LIGHTEST = 0.05  # [kg] by which a weighing errs
_SAME = 0.1  # share by which it errs besides
_LIFTED = 0.2  # [rad] of travel with the same weight, after which nothing else can be bearing a part
_NOTHING_CAME = 1.5  # [rad] the same, if the weight has not changed since the gripper's sign
_STIRRED = 0.002  # [m] by which fingers must move, to have closed or opened

SHAPE = np.array([1.0, 0.0, 0.0, 0.0]), np.array([0.0] + [_OFF_CENTRE**2] * 3)
"""The mean and the variances of a new load's block: its mass and first moments, for each kilogram borne."""


class Fingers:
    def __init__(self) -> None:
        self._turned = math.nan  # the opening at which they last stirred

    def stir(self, opening: float) -> int:
        """-1 if they have closed since the last sign, 1 if they have opened, else 0."""
        change = opening - self._turned
        if math.isfinite(opening) and not abs(change) < _STIRRED:
            self._turned = opening
        return int(change >= _STIRRED) - int(change <= -_STIRRED)


class Load:
    def __init__(self, block: slice, into_last_body: pin.SE3) -> None:
        self._block, self._frame = block, into_last_body
        self.borne = [0.0, 0.0]
        """In each band [kg]."""
        self.full = 0.0
        """What is borne while the load hangs free [kg]."""
        self.taking = self.dropping = self._has_taken = False
        self._least = self._steady = self._travel = self._before = self._heaviest = 0.0
        self._grip, self._basis = np.zeros(3), np.zeros((BODY_PARAMETERS, 4))

    @property
    def active(self) -> bool:
        return self.taking or self.dropping or self.full != 0

    def expect(self, grip: Array, mean: Array) -> bool:
        """Any weight may come or go at a point of the last body. Returns whether it is a new load.

        So it is if most of the last one has gone: what is left is the model's error, and has no centre.
        """
        share = mean[self._block][0]
        if new := abs(self.borne[1] * share) < _LIGHTEST + self._heaviest / 2:
            self._hold_at(grip)
            self.borne, self.full = [mass * share for mass in self.borne], self.full * share
        self._before = self.borne[1]
        self.take()
        return new

    def take(self) -> None:
        """Allow any weight, until one has settled."""
        self.taking, self.dropping, self._has_taken = True, False, True
        self._steady, self._least, self._travel = self.borne[1], min(self.full, 0.0), 0.0

    def awaited(self, borne: float) -> bool:
        """Whether the gripper has given a sign, and this is still the weight of then."""
        return self.taking and _alike(borne, self._before)

    def let_go(self, grip: Array, estimate: Estimate) -> bool:
        """The same, for fingers that open. What they have held since the zeroing was learnt as the arm's."""
        learnt = estimate.mean[-BODY_PARAMETERS]
        doubt = math.sqrt(estimate.covariance[-BODY_PARAMETERS, -BODY_PARAMETERS]) + _LIGHTEST
        if new := not self._has_taken and learnt > doubt:
            self._hold_at(grip)
            self._least, self._has_taken = -learnt - 2 * doubt, True
        self.full = self.borne[1] if self.taking else self.full
        self.taking, self.dropping, self._travel = False, self.full > 0 or self._least < 0, 0.0
        return new

    def forget(self) -> None:
        """The load has been declared, and is in the model."""
        self.borne, self.full, self._least, self.dropping = [0.0, 0.0], 0.0, 0.0, False

    def borne_at(self, mean: Array) -> tuple[Array, Array] | None:
        """What is borne, if anything: as an addition to the last body's parameters; and roughly, as the
        grip in the last joint's link and a mass."""
        if not (mass := self.borne[1]):
            return None
        return self._basis @ (mass * mean[self._block]), np.append(self._grip, max(mass, 0.0))

    def inertia(self, mean: Array) -> pin.Inertia:
        """Of the whole load, in the last joint's link."""
        mass, share = self.borne[1] if self.taking else self.full, mean[self._block]
        if mass * share[0] < _LIGHTEST:
            return pin.Inertia.Zero()
        centre = self._grip + self._frame.rotation.T @ share[1:] / share[0]
        return pin.Inertia(mass * share[0], centre, np.zeros((3, 3)))

    def enter(self, seen: Measurement, which: int) -> None:
        """Fill the load's block of a band's regressor."""
        if not self._has_taken:  # it is still zero
            return
        seen.regressor[:, self._block] = self.borne[which] and self.borne[which] * self._columns(seen)
        if abs(self.borne[which]) < _LIGHTEST:  # a drift may pass for so little, and would teach a centre
            seen.regressor[:, self._block][:, 1:] = 0.0

    def bearing(self, seen: Measurement, mass: float) -> Array:
        """The regressor, if this mass were borne."""
        regressor = seen.regressor.copy()
        regressor[:, self._block] = mass * self._columns(seen)
        return regressor

    def weigh(
        self, seen: Measurement, estimate: Estimate, lasting: Array, anew: bool = False
    ) -> tuple[float, Array, Array]:
        """The mass within the bounds that best explains a measurement; the error that it leaves; and the
        covariance that the doubt about its centre adds to that. To weigh `anew` is to allow any mass."""
        rows, columns, mean = np.flatnonzero(seen.live), self._columns(seen), estimate.present_mean
        unit, doubt = (
            columns @ mean[self._block],
            columns @ estimate.covariance[self._block, self._block] @ columns.T,
        )
        mean[self._block], free = 0.0, self.taking or anew
        error, most = seen.residual - seen.regressor @ mean, _HEAVIEST if free else self.full
        mass = 0.0 if free else most - self._least
        for _ in range(1 + free):  # the doubt about the centre grows with the mass
            covariance = shrunk(lasting + mass**2 * doubt, seen.passing, rows)
            weighted = np.linalg.solve(covariance, unit[rows])
            precision = weighted @ unit[rows] + 1e-9
            mass = min(max(float(weighted @ error[rows] / precision), self._least), most)
        gone = abs(mass) < _SAME * self.full  # however little is known of what it weighed
        for usual in () if free else (0.0,) if gone else (self.full, 0.0):  # noise must not wear it away
            if (mass - usual) ** 2 * precision < SUSPECT:
                mass = usual
                break
        return mass, error - mass * unit, mass**2 * doubt

    def doubt(self, seen: Measurement, mean: Array) -> Array:
        """The covariance of what the load may do while a touch keeps it from being weighed."""
        columns, most = (
            self._columns(seen),
            _USUAL if self.taking else self.dropping * (self.full - self._least),
        )
        unit = columns @ mean[self._block]
        return np.array(most**2 * (np.outer(unit, unit) + columns * SHAPE[1] @ columns.T))

    def drift(self, distance: float) -> float:
        """The relative variance that some travel adds to a weight which has not settled.

        That weight is fitted, so it takes up the error of the arm's own masses in each new pose. Were it
        held to be exact, those masses would seem confirmed.
        """
        return distance / FOLLOWED * (self.taking or self.dropping)

    def travel(self, distance: float) -> None:
        """The arm has moved, untouched, which may settle a new weight."""
        borne = self.borne[1]
        self.full = min(self.full, max(borne, 0.0)) if self.dropping and self.full > 0 else self.full
        if not _alike(borne, self._steady):
            self._steady, self._travel = borne, 0.0
        self._travel += distance
        if self._travel < (_NOTHING_CAME if self.awaited(self._steady) else _LIFTED):
            return
        if self.taking or borne < -_LIGHTEST < self.full or abs(borne) < _LIGHTEST:
            self.full = borne * (abs(borne) >= _LIGHTEST)
            self.borne = [self.full, self.full]
        self.taking, self.dropping, self._least = False, False, min(self.full, 0.0)
        self._heaviest = max(self._heaviest, self.full)

    def _columns(self, seen: Measurement) -> Array:
        return np.matmul(seen.regressor[:, -BODY_PARAMETERS:], self._basis)

    def _hold_at(self, grip: Array) -> None:
        def kilogram(point: Array) -> Array:
            return np.array(pin.Inertia(1.0, point, (_OFF_CENTRE / 2) ** 2 * np.eye(3)).toDynamicParameters())

        self._grip, point, self._heaviest = np.array(grip), self._frame.act(np.array(grip)), 0.0
        shifted = [(kilogram(point + axis) - kilogram(point - axis)) / 2 for axis in np.eye(3)]
        self._basis = np.column_stack([kilogram(point), *shifted])


def _alike(mass: float, other: float) -> bool:
    return abs(mass - other) < _SAME * abs(other) + _LIGHTEST
