"""Training the detector of wholly generated pictures."""
