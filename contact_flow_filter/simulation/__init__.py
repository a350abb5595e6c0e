"""A simulated arm that is pushed, with the truth about each push."""
