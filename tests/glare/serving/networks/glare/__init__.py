"""The glare detector's network."""
