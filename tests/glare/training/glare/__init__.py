"""Training the glare detector."""
