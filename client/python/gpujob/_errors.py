"""The exceptions. Each carries all that the daemon said of a failure, and can be pickled."""

from dataclasses import dataclass

from . import _core

_CLASSES: dict[str, type["Error"]] = {}  # by status


@dataclass(frozen=True)
class Offenders:
    """The values that made a job fail on its data."""

    count: int
    first_index: int
    first_bits: int
    first_type: str
    first_value: int | float


@dataclass(frozen=True)
class CudaError:
    """An error as CUDA itself reported it."""

    code: int
    name: str
    text: str


class Error(Exception):
    """A job or a request failed.

    `status` says what went wrong, such as "does_not_fit"; `stage` says where ("validate",
    "allocate", "copy", "launch", "execute" or "none"); and `effect` is "ran", "did not run" or
    "may have run".
    """

    status: str = "invalid"
    stage: str = "validate"
    effect: str = "did not run"
    offenders: Offenders | None = None
    cuda: CudaError | None = None

    def __init_subclass__(cls, statuses: str = "") -> None:
        _CLASSES.update(dict.fromkeys(statuses.split(), cls))
        cls.status = statuses.partition(" ")[0] or cls.status


class InvalidError(Error, ValueError, statuses="invalid"):
    """The job or the arguments make no sense."""


class DataError(Error, ValueError, statuses="fraction empty not_finite bad_state"):
    """The job has no result for these values."""


class DoesNotFitError(DataError, OverflowError, statuses="does_not_fit"):
    """A value is out of its type's range."""


class BadIndexError(DataError, IndexError, statuses="bad_index"):
    """An index is outside the target."""


class CancelledError(Error, statuses="cancelled"):
    """The job was cancelled before it ran."""


class TimedOutError(Error, TimeoutError, statuses="timed_out would_block"):
    """The job's deadline passed, or a wait ended without a result."""


class LimitError(Error, statuses="limit"):
    """One of the daemon's limits was reached; the message names its option."""


class DeviceError(Error, statuses="device_error"):
    """The GPU or its driver failed; `cuda` has CUDA's own error."""


class DaemonError(Error, ConnectionError, statuses="disconnected no_daemon recovering"):
    """The daemon is absent, went away, or is recovering from faults."""


class NotFoundError(Error, LookupError, statuses="not_found"):
    """No buffer has this name."""


def from_result(
    message: bytes,
    status: str,
    stage: str,
    effect: str,
    offenders: tuple[int, int, int, str, str],
    cuda: tuple[int, bytes, bytes],
) -> Error:
    """Builds the exception for a gpujob_result."""
    error = _CLASSES.get(status, Error)(_text(message))
    error.status, error.stage, error.effect = status, stage, effect
    count, index, bits, type_name, number = offenders
    if count:
        value = int(number) if type_name.startswith(("i", "u")) else float(number)
        error.offenders = Offenders(count, index, bits, type_name, value)
    if cuda[0]:
        error.cuda = CudaError(cuda[0], _text(cuda[1]), _text(cuda[2]))
    return error


def _text(raw: bytes) -> str:
    # A long message may have been cut in the middle of a character.
    return raw.decode(errors="replace")


_core.hooks["from_result"] = from_result
