"""The speech detector's networks."""
