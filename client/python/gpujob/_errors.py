"""The exceptions. Each carries all that the daemon said of a failure, and can be pickled."""

from dataclasses import dataclass

from . import _core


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


class InvalidError(Error, ValueError):
    """The job or the arguments make no sense."""


class DataError(Error, ValueError):
    """The job has no result for these values."""


class DoesNotFitError(DataError, OverflowError):
    """A value is out of its type's range."""

    status = "does_not_fit"


class BadIndexError(DataError, IndexError):
    """An index is outside the target."""

    status = "bad_index"


class CancelledError(Error):
    """The job was cancelled before it ran."""

    status = "cancelled"


class TimedOutError(Error, TimeoutError):
    """The job's deadline passed, or a wait ended without a result."""

    status = "timed_out"


class LimitError(Error):
    """One of the daemon's limits was reached; the message names its option."""

    status = "limit"


class DeviceError(Error):
    """The GPU or its driver failed; `cuda` has CUDA's own error."""

    status = "device_error"


class DaemonError(Error, ConnectionError):
    """The daemon is absent, went away, or is recovering from faults."""

    status = "disconnected"


class NotFoundError(Error, LookupError):
    """No buffer has this name."""

    status = "not_found"


_CLASSES: dict[str, type[Error]] = {
    "invalid": InvalidError,
    "does_not_fit": DoesNotFitError,
    "bad_index": BadIndexError,
    "fraction": DataError,
    "empty": DataError,
    "not_finite": DataError,
    "bad_state": DataError,
    "cancelled": CancelledError,
    "timed_out": TimedOutError,
    "would_block": TimedOutError,
    "limit": LimitError,
    "device_error": DeviceError,
    "no_daemon": DaemonError,
    "disconnected": DaemonError,
    "recovering": DaemonError,
    "not_found": NotFoundError,
}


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
