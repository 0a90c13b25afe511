"""The lip detector's networks."""
