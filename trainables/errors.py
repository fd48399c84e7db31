"""Errors whose message is meant for the user, and is shown without a traceback."""


class InputError(ValueError):
    """A setting or a file cannot be used. The message says what is wrong, where, and what to do."""


class RunError(RuntimeError):
    """Valid work could not be finished."""


class DivergedError(RunError):
    """Training reached a loss that is not finite. It would do so again, so it is never retried."""
