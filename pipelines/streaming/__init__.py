"""Scanning uploads as they arrive."""
