"""Training, measuring and calibrating model bundles."""
