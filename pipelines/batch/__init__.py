"""Scanning a backlog."""
