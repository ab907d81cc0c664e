"""The errors that tflower raises, named and numbered as TensorFlow's."""

from typing import Any, ClassVar

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16

_BY_CODE: dict[int, type["OpError"]] = {}


class OpError(Exception):
    """The base of every error. `node` names the graph node at fault, where there is one.

    TensorFlow's spelling, `OpError(node_def, op, message)`, works too.
    """

    error_code: ClassVar[int] = UNKNOWN

    def __init__(self, *args: Any, node: str | None = None) -> None:
        self.node_def, self.op, message = args[:3] if len(args) >= 3 else (None, None, args[0] if args else "")
        self.message = str(message)
        self.node = node
        super().__init__(self.message)

    def __init_subclass__(cls, code: int | None = None) -> None:
        if code is not None:
            cls.error_code = code
            _BY_CODE[code] = cls

    def at(self, node: str | None) -> "OpError":
        """Blame `node`, unless a node closer to the cause has been named already."""
        self.node = self.node or node
        return self

    def __str__(self) -> str:
        return f"{self.message} [node '{self.node}']" if self.node else self.message


class CancelledError(OpError, code=CANCELLED):
    """The run was stopped."""


class UnknownError(OpError, code=UNKNOWN):
    """A callback raised an exception that has no closer match."""


class InvalidArgumentError(OpError, code=INVALID_ARGUMENT):
    """A file, feed or operand is not acceptable."""


class DeadlineExceededError(OpError, code=DEADLINE_EXCEEDED):
    """Time ran out."""


class NotFoundError(OpError, code=NOT_FOUND):
    """A file, tensor, function or callback does not exist."""


class AlreadyExistsError(OpError, code=ALREADY_EXISTS):
    """What was to be created exists."""


class PermissionDeniedError(OpError, code=PERMISSION_DENIED):
    """A file may not be read or written."""


class ResourceExhaustedError(OpError, code=RESOURCE_EXHAUSTED):
    """Memory ran out, or a stated limit was passed."""


class FailedPreconditionError(OpError, code=FAILED_PRECONDITION):
    """Something had to happen first, such as initialising a variable."""


class AbortedError(OpError, code=ABORTED):
    """A concurrent action stopped this one."""


class OutOfRangeError(OpError, code=OUT_OF_RANGE):
    """Iteration went past the end."""


class UnimplementedError(OpError, code=UNIMPLEMENTED):
    """The graph needs something that tflower does not have."""


class InternalError(OpError, code=INTERNAL):
    """A fault in tflower itself."""


class UnavailableError(OpError, code=UNAVAILABLE):
    """A needed facility is missing."""


class DataLossError(OpError, code=DATA_LOSS):
    """A file is damaged or cut short."""


class UnauthenticatedError(OpError, code=UNAUTHENTICATED):
    """Credentials are missing."""


def error_class(code: int) -> type[OpError]:
    """The class that stands for a status code."""
    return _BY_CODE.get(code, UnknownError)
