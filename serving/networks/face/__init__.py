"""The face detector's networks."""
