"""What bide raises. A message gives the value, what it means and a way forward."""


class BideError(ValueError):
    """Input that bide refuses. The command prints the message and exits with status 2."""


class ModelError(BideError):
    """A parameter is impossible, or past what a solver can answer accurately."""


class DataError(BideError):
    """Data is malformed, ambiguous or past a stated limit."""


class StateError(BideError):
    """Saved state is damaged, or does not belong with this run."""
