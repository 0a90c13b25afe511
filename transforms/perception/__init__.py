"""Finding speech, phonemes, faces and landmarks. Nothing here judges."""
