"""A verdict on request, over HTTP."""
