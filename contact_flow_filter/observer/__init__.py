"""From raw sensor samples to the external wrench and joint torques, and how far to trust them."""
