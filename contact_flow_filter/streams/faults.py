"""What is said of a stream that cannot be used: which one it is, the cause and the remedy."""

from collections.abc import Sequence

from contact_flow_filter.values import Fault

AXES = "force.x", "force.y", "force.z", "torque.x", "torque.y", "torque.z"
_FAST_TOPIC = "set topics.joint_states to the driver's own fast topic, such as franka/joint_states"

SETTLING = Fault("settling", "The input was interrupted; the observer is settling.")
BIAS_STEP = Fault("bias_step", "The base sensor was tared. Its new bias is being learnt.")
NO_WRENCH = Fault(
    "no_wrench",
    "No base wrench is arriving. Check its topic, or set use_base_wrench:=false if there is no sensor.",
)
STUCK_STAMPS = Fault(
    "stuck_stamps", "The joint states' stamps do not advance. Have the driver stamp each one."
)
STUCK_WRENCH_STAMPS = Fault(
    "stuck_stamps", "The base wrench's stamps do not advance. Have its driver stamp each message."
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
FROZEN_WRENCH = Fault(
    "frozen_wrench",
    "The base wrench is frozen: its stamps go on, but its values do not change. "
    "Check the sensor's cable and restart its driver, or set use_base_wrench:=false.",
)
WRENCH_CLOCK = Fault(
    "wrench_clock",
    "The base wrench's stamps keep no steady relation to the joint states'. Stamp both by one clock.",
)
ERRATIC_JOINTS = Fault(
    "erratic_joints",
    "The joint states keep breaking off or jumping. Stop any second publisher on that topic, "
    "and check the driver's connection.",
)
ERRATIC_WRENCH = Fault(
    "erratic_wrench",
    "The base wrench keeps breaking off or jumping. Stop any second publisher on that topic, "
    "and check the sensor's connection.",
)


def bad_values(field: str, names: Sequence[str]) -> Fault:
    if field == "wrench":
        return Fault(
            "bad_wrench",
            f"The base wrench's {', '.join(names)} is not finite, or beyond any sensor's range. "
            "Check the force/torque sensor and its driver.",
        )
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


def slow_wrench(rate: float, held: bool) -> Fault:
    what = "The base wrench's values are new" if held else "The base wrench comes"
    return Fault(
        "slow_wrench",
        f"{what} at only {rate:.2g} Hz. Raise its driver's rate to 100 Hz, or set use_base_wrench:=false.",
    )


def late_wrench(delay: float) -> Fault:
    return Fault(
        "late_wrench",
        f"The base wrench arrives {delay:.2f} s after the joint states of the same instant. "
        "Shorten its driver's queue or its way through the network.",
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


def dead_axes(names: Sequence[str], saturated: bool) -> Fault:
    if saturated:
        return Fault(
            "saturated_wrench",
            f"The base wrench's {', '.join(names)} is saturated: it stays at the end of its range. "
            "Use a sensor or a calibration with a wider range, or set use_base_wrench:=false.",
        )
    return Fault(
        "frozen_wrench",
        f"The base wrench's {', '.join(names)} is frozen. "
        "Check the sensor and restart its driver, or set use_base_wrench:=false.",
    )
