"""Finding speech and its phonemes."""
