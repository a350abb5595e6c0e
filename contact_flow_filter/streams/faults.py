"""What is said of a stream that cannot be used: which one it is, the cause and the remedy."""

from collections.abc import Sequence

from contact_flow_filter.values import Fault

AXES = "force.x", "force.y", "force.z", "torque.x", "torque.y", "torque.z"
_FAST_TOPIC = "set topics.joint_states to the driver's own fast topic, such as franka/joint_states"

NONE, PASSING, OVERDUE, STUCK, SLOW, HELD, BAD, ZERO, MISSING, LATE = range(10)
FROZEN, EFFORTS_FROZEN, POSITION_FROZEN = range(10, 13)
"""The troubles that kernels tell of. Overdue values are too old to answer by, but not yet frozen."""

SETTLING = Fault("settling", "The input was interrupted; the observer is settling.")
STUCK_STAMPS = Fault(
    "stuck_stamps", "The joint states' stamps do not advance. Have the driver stamp each one."
)
FROZEN_JOINTS = Fault(
    "frozen_joints",
    "The joint states are frozen: their stamps go on, but their values do not change. "
    "Check the driver's connection to the arm, or restart the driver.",
)
FROZEN_EFFORTS = Fault(
    "frozen_effort",
    "The efforts in the joint states are frozen. Restart the driver, and have it publish measured torques.",
)
ZERO_EFFORT = Fault(
    "zero_effort",
    "The efforts in the joint states are all zero, as when the brakes are on. Release the brakes; "
    "or stop a second publisher on that topic, such as joint_state_publisher.",
)
ERRATIC_JOINTS = Fault(
    "erratic_joints",
    "The joint states keep breaking off or jumping. Stop any second publisher on that topic, "
    "and check the driver's connection.",
)
OF_JOINTS = {STUCK: STUCK_STAMPS, ZERO: ZERO_EFFORT, FROZEN: FROZEN_JOINTS, EFFORTS_FROZEN: FROZEN_EFFORTS}


def bad_values(field: str, names: Sequence[str]) -> Fault:
    return Fault(
        f"bad_{field}",
        f"The {field} of {', '.join(names)} is not finite, or beyond the joint's range. "
        "Have the driver publish that state interface, in SI units.",
    )


def slow_joints(rate: float, held: bool) -> Fault:
    what = "The joint states' values are new" if held else "The joint states come"
    return Fault(
        "slow_joints", f"{what} at only {rate:.2g} Hz. Raise the driver's rate to 100 Hz, or {_FAST_TOPIC}."
    )


def frozen_position(names: Sequence[str]) -> Fault:
    return Fault(
        "frozen_position",
        f"In the joint states, the position of {', '.join(names)} is frozen while the velocity tells of "
        "motion. Check the encoder, and restart the driver.",
    )


def dead_efforts(names: Sequence[str]) -> Fault:
    return Fault(
        "frozen_effort",
        f"In the joint states, the effort of {', '.join(names)} is frozen, or saturated at the end of its "
        "range. Check the torque sensor, and restart the driver.",
    )


class WrenchFaults:
    """The same for the wrench sensor at one `place`. `without` is the setting that does without it."""

    def __init__(self, place: str, without: str) -> None:
        self._name = name = f"The {place} wrench"
        self._without = without
        self.tared = Fault("bias_step", f"The {place} sensor was tared. Its new bias is being learnt.")
        self.missing = Fault(
            "no_wrench",
            f"No {place} wrench is arriving. Check its topic, or set {without} if there is no sensor.",
        )
        self.stuck_stamps = Fault(
            "stuck_stamps", f"{name}'s stamps do not advance. Have its driver stamp each message."
        )
        self.frozen = Fault(
            "frozen_wrench",
            f"{name} is frozen: its stamps go on, but its values do not change. "
            f"Check the sensor's cable and restart its driver, or set {without}.",
        )
        self.unsteady_clock = Fault(
            "wrench_clock",
            f"{name}'s stamps keep no steady relation to the joint states'. Stamp both by one clock.",
        )
        self.erratic = Fault(
            "erratic_wrench",
            f"{name} keeps breaking off or jumping. Stop any second publisher on that topic, "
            "and check the sensor's connection.",
        )
        self.bursts = f"{name} is stamped in bursts, and is spread out evenly."

    def other_clock(self, offset: float) -> str:
        remedy = "Synchronise the clocks."
        return f"{self._name}'s clock is {offset:+.2f} s off, so it is paired by arrival. {remedy}"

    def bad(self, axes: Sequence[str]) -> Fault:
        return Fault(
            "bad_wrench",
            f"{self._name}'s {', '.join(axes)} is not finite, or beyond any sensor's range. "
            "Check the force/torque sensor and its driver.",
        )

    def slow(self, rate: float, held: bool) -> Fault:
        what = f"{self._name}'s values are new" if held else f"{self._name} comes"
        return Fault(
            "slow_wrench",
            f"{what} at only {rate:.2g} Hz. Raise its driver's rate to 100 Hz, or set {self._without}.",
        )

    def late(self, delay: float) -> Fault:
        return Fault(
            "late_wrench",
            f"{self._name} arrives {delay:.2f} s after the joint states of the same instant. "
            "Shorten its driver's queue or its way through the network.",
        )

    def dead(self, axes: Sequence[str], saturated: bool) -> Fault:
        if saturated:
            return Fault(
                "saturated_wrench",
                f"{self._name}'s {', '.join(axes)} is saturated: it stays at the end of its range. "
                f"Use a sensor or a calibration with a wider range, or set {self._without}.",
            )
        return Fault(
            "frozen_wrench",
            f"{self._name}'s {', '.join(axes)} is frozen. "
            f"Check the sensor and restart its driver, or set {self._without}.",
        )


BASE, WRIST = WrenchFaults("base", "use_base_wrench:=false"), WrenchFaults("wrist", "wrist_sensor.link:=''")
