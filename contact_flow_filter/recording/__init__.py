"""Work on recorded data: replay, calibration and checks."""
