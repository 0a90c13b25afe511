"""Fingerprints of uploads, and finding the copies of an upload by them."""
