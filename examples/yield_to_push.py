"""Hand guiding: the arm follows a push, a pull or a twist, until it is let go or the estimator falls silent.

Start `ros2 launch contact_flow_filter demo.launch.py`, then run this. See docs/jobs.md.
"""

import numpy as np
from common import Controller, Newest, run
from sensor_msgs.msg import MultiDOFJointState

COMPLIANCE = 0.02  # [rad/s for each N·m]


class YieldToPush(Controller):
    def __init__(self) -> None:
        super().__init__("yield_to_push")
        self.contacts = Newest(self, MultiDOFJointState, "contacts", self.timeout)

    def velocities(self, position: np.ndarray, torque: np.ndarray) -> np.ndarray | None:
        if not len(torque):
            self.get_logger().error("This needs an arm with joint torque sensors.", once=True)
            return None
        # The torques are never quite zero. Following them only during a contact keeps the arm from creeping.
        contacts = self.contacts.get()
        return COMPLIANCE * torque if contacts and contacts.joint_names else None


if __name__ == "__main__":
    run(YieldToPush)
