"""The network of the detector of wholly generated pictures."""
