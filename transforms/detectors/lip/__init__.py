"""Judging whether a mouth belongs to its speech."""
