"""Results as standard ROS messages, the same from the nodes and in a bag.

Each builder takes `types`, whose attributes are the message classes by name: ROS's own, or their stand-ins.
"""
