"""The floor for a node in Python: it takes both streams, and answers each joint state with no contacts."""

import sys

import rclpy
from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState, MultiDOFJointState

from contact_flow_filter.ros import qos
from contact_flow_filter.ros.main import ros_session


def main() -> None:
    with ros_session(sys.argv) as executor:
        node, answer = rclpy.create_node("relay"), MultiDOFJointState()
        publisher = node.create_publisher(MultiDOFJointState, "contacts", qos.OUTPUT)

        def relay(message: JointState) -> None:
            answer.header = message.header
            publisher.publish(answer)

        node.create_subscription(JointState, "joint_states", relay, qos.INPUT)
        node.create_subscription(WrenchStamped, "base_wrench", lambda _: None, qos.INPUT)
        executor.add_node(node)
        while True:
            executor.spin_once(timeout_sec=0.1)


if __name__ == "__main__":
    main()
