"""Faces and our own forgeries of them, from which the face and the lip detector both learn."""
