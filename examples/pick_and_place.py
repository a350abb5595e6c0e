"""Pick and place that stops at an unexpected touch, and goes on once the arm has been left alone.

It picks where the arm stands at the start, and places at the joint offsets `place`. See docs/jobs.md.
"""

import itertools
import math
import time

import numpy as np
from common import Controller, Newest, run
from geometry_msgs.msg import InertiaStamped
from sensor_msgs.msg import Joy
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

GAIN = 4.0  # [1/s]
ARRIVED = 0.01  # [rad]


class PickAndPlace(Controller):
    def __init__(self) -> None:
        super().__init__("pick_and_place")
        self.lift = self.declare_parameter("lift", [0.0, -0.15]).value  # [rad] for the first joints
        self.place = self.declare_parameter("place", [0.4]).value
        self.pause = self.declare_parameter("pause", 1.0).value  # [s] for the gripper, and after a touch
        self.buttons = Newest(self, Joy, "contacts/buttons", self.timeout)
        self.payload = Newest(self, InertiaStamped, "payload", 1.0)
        self.gripper = self.create_publisher(Bool, "close_gripper", 1)
        # The estimator sees a gripper close if its joints are published. Any other must be announced.
        self.announce = self.declare_parameter("announce", True).value
        self.expect_payload = self.create_client(Trigger, "contacts/expect_payload")
        self.steps = self.goal = self.close = None
        self.wait_until = -math.inf

    def velocities(self, position: np.ndarray, torque: np.ndarray) -> np.ndarray | None:
        # The last button is down during any contact that no zone expects. Silence means "unknown".
        buttons, now = self.buttons.get(), time.monotonic()
        if buttons is None or buttons.buttons[-1]:
            self.wait_until = now + self.pause
        if now <= self.wait_until:
            return None
        if self.steps is None:
            self.steps = self.plan(position)
            self.goal, self.close = next(self.steps)
        way = (self.goal - position + math.pi) % math.tau - math.pi  # a continuous joint wraps at ±π
        if abs(way).max() > ARRIVED:
            return GAIN * way
        if self.close is not None:
            if self.announce and self.expect_payload.service_is_ready():
                self.expect_payload.call_async(Trigger.Request())  # so that the load is not taken for a touch
            self.gripper.publish(Bool(data=self.close))
            self.wait_until = now + self.pause
        self.goal, self.close = next(self.steps)
        if self.close is False and (payload := self.payload.get()):
            self.get_logger().info(f"Placing {payload.inertia.m:.2f} kg.")
        return None

    def plan(self, pick: np.ndarray) -> itertools.cycle:
        """Each step is a pose, and whether to close or open the gripper there."""
        lift, over = (np.pad(offsets, (0, len(pick) - len(offsets))) for offsets in (self.lift, self.place))
        there = [(pick, True), (pick + lift, None), (pick + over + lift, None), (pick + over, False)]
        return itertools.cycle([*there, there[2], there[1]])


if __name__ == "__main__":
    run(PickAndPlace)
