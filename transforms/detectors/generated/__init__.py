"""Pictures that a generator made as a whole."""
