"""The errors that trapnet raises on purpose. A message names the thing, the cause and the cure."""


class TrapnetError(Exception):
    """Something that a person can act on. Shown as a message, never as a traceback."""


class BadInput(TrapnetError, ValueError):
    """The input is wrong, and trying again unchanged will not help."""


class TooLarge(BadInput):
    """The input is past a stated limit."""


class NotFound(TrapnetError):
    """The named thing does not exist."""


class AlreadyExists(TrapnetError):
    """The name is taken."""


class Unauthenticated(TrapnetError):
    """The key is missing, unknown or revoked."""


class Forbidden(TrapnetError):
    """The key is good, but not for this."""


class Unavailable(TrapnetError):
    """A server cannot be reached. The same call may succeed later."""


class Overloaded(Unavailable):
    """The service is full. The same call may succeed in a moment."""
