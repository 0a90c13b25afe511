"""From signals to scores and a verdict."""
