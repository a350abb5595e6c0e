"""Contacts on a robot arm, from its joint torque sensors and a base force/torque sensor."""
