"""The errors that a user can act on."""


class KpceError(Exception):
    """A fault in the input, settings or folders. Its message names the cause."""


class StorageError(KpceError):
    """Object storage is out of reach, or refuses a request."""


class UnavailableError(KpceError):
    """No replica of a model answers."""
