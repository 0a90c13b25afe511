"""One function for each command, from parsed arguments to an exit status."""
