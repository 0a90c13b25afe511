"""Training the lip branch."""
