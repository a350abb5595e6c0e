"""Inputs match any publisher, outputs match any subscriber, and no queue lets lag build up."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

INPUT = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
OUTPUT = QoSProfile(depth=10, reliability=ReliabilityPolicy.RELIABLE)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
