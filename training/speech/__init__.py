"""Training the speech branch."""
