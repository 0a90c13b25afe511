"""Training the speech detector."""
