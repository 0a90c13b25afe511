"""Training the face branch."""
