"""Finding, cropping, tracking and scoring faces."""
