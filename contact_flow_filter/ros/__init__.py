"""The ROS 2 nodes: thin shells that turn messages into calls, and results into messages."""
