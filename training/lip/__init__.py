"""Training the lip detector."""
