"""A button on the skin: each press switches `enabled` on or off. See docs/jobs.md."""

from common import run
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Joy
from std_msgs.msg import Bool


class Toggle(Node):
    def __init__(self) -> None:
        super().__init__("toggle")
        self.index = self.declare_parameter("index", 0).value  # the region's place in its file
        self.enabled = False
        self.was_down = True  # a button that is already held when this starts is no press
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.output = self.create_publisher(Bool, "enabled", latched)
        self.output.publish(Bool(data=False))
        self.create_subscription(Joy, "contacts/buttons", self.on_buttons, 10)

    def on_buttons(self, message: Joy) -> None:
        regions = message.buttons[:-1]  # the last button is for unexpected contacts
        if self.index >= len(regions):
            self.get_logger().error(f"There is no region {self.index}. Set regions.file.", once=True)
            return
        down = bool(regions[self.index])
        if down and not self.was_down:
            self.enabled = not self.enabled
            self.output.publish(Bool(data=self.enabled))
            self.get_logger().info("On." if self.enabled else "Off.")
        self.was_down = down


if __name__ == "__main__":
    run(Toggle)
