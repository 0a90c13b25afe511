"""The detectors, a folder each. `interface.py` says what a detector is."""
