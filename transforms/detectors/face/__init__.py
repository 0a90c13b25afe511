"""Swapped, reenacted and redrawn faces."""
