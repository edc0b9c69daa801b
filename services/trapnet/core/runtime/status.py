"""How our errors travel over gRPC and HTTP, for servers and clients alike."""

from grpc import StatusCode

from trapnet.core import errors

MAX_MESSAGE_BYTES = 20 * 2**20

_STATUSES: dict[type[BaseException], tuple[StatusCode, int]] = {
    errors.BadInput: (StatusCode.INVALID_ARGUMENT, 400),
    errors.TooLarge: (StatusCode.OUT_OF_RANGE, 413),
    errors.NotFound: (StatusCode.NOT_FOUND, 404),
    errors.AlreadyExists: (StatusCode.ALREADY_EXISTS, 409),
    errors.Unauthenticated: (StatusCode.UNAUTHENTICATED, 401),
    errors.Forbidden: (StatusCode.PERMISSION_DENIED, 403),
    errors.Overloaded: (StatusCode.RESOURCE_EXHAUSTED, 429),
    errors.Unavailable: (StatusCode.UNAVAILABLE, 503),
    BaseException: (StatusCode.INTERNAL, 500),
}


def code_of(error: BaseException) -> StatusCode:
    return _status(error)[0]


def http_status_of(error: BaseException) -> int:
    return _status(error)[1]


def error_for(code: StatusCode, message: str) -> BaseException:
    """The error that a server's status stands for."""
    # A server that is stopping cancels the calls that it has not begun.
    if code in (StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED):
        return errors.Unavailable(message)
    kinds = (kind for kind, status in _STATUSES.items() if status[0] == code and kind is not BaseException)
    return next(kinds, errors.TrapnetError)(message)


def _status(error: BaseException) -> tuple[StatusCode, int]:
    return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
