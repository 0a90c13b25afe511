"""Decoding uploads in a process of their own."""
