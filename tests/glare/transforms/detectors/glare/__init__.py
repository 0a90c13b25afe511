"""Flags very bright video."""
