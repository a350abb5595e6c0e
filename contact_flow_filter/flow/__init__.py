"""Proposals: where the contacts may be, given one residual and nothing of the past."""
