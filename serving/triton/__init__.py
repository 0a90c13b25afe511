"""Serving a bundle from NVIDIA Triton."""
