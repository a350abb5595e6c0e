"""Judging what the drivers publish: repairing it where that is possible, and else saying what is wrong."""
