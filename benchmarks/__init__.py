"""Measurements of speed, memory and accuracy. Run each from the repository's root, with python -m."""
