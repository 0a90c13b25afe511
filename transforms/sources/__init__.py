"""Where uploads come from."""
