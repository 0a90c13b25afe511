"""Finding speech and scoring it."""
