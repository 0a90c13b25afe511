"""Faults of the models, which are never an upload's fault."""


class ModelError(Exception):
    """A model is missing, damaged or not the one that the bundle names."""


class ModelUnavailableError(ModelError):
    """The model server could not be reached; the same call may succeed later."""
