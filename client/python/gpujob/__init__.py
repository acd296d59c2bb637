"""Exact array jobs on a shared GPU, through gpujobd.

    >>> half = gpujob.convert(array, "f16")
    >>> total = gpujob.reduce(array, "sum")

These functions run in this process where they can, and connect to the daemon for arrays on the GPU.
A Client has them as methods, sends every job to the daemon, and adds futures.
"""

from . import _atomics, _core, _default, _elements, _reductions, _scaling
from ._arrays import DeviceArray, NamedArray
from ._client import Batch, Client, Device, Submitter
from ._default import default_client
from ._errors import (
    BadIndexError,
    CancelledError,
    CudaError,
    DaemonError,
    DataError,
    DeviceError,
    DoesNotFitError,
    Error,
    InvalidError,
    LimitError,
    NotFoundError,
    Offenders,
    TimedOutError,
)
from ._futures import Future, Tallies
from ._reductions import Stats
from ._scaling import global_scale
from ._types import TYPES, dtype, type_name

__version__ = _core.VERSION

convert = _default.job_function(_elements.convert)
convert_each = _default.job_function(_elements.convert_each)
fill = _default.job_function(_elements.fill)
fill_each = _default.job_function(_elements.fill_each)
reduce = _default.job_function(_reductions.reduce)
reduce_each = _default.job_function(_reductions.reduce_each)
reduce_pairs = _default.job_function(_reductions.reduce_pairs)
dot = _default.job_function(_reductions.dot)
merge = _default.job_function(_reductions.merge)
atomic = _default.job_function(_atomics.atomic)
bin = _default.job_function(_atomics.bin)
quantize = _default.job_function(_scaling.quantize)
dequantize = _default.job_function(_scaling.dequantize)
quantize_blocks = _default.job_function(_scaling.quantize_blocks)
dequantize_blocks = _default.job_function(_scaling.dequantize_blocks)

batch = _default.client_function(Client.batch)
host_array = _default.client_function(Client.host_array)
device_array = _default.client_function(Client.device_array)
to_device = _default.client_function(Client.to_device)
create_named = _default.client_function(Client.create_named)
open_named = _default.client_function(Client.open_named)
accept_named = _default.client_function(Client.accept_named)
remove_named = _default.client_function(Client.remove_named)
status = _default.client_function(Client.status)

__all__ = [
    "TYPES",
    "BadIndexError",
    "Batch",
    "CancelledError",
    "Client",
    "CudaError",
    "DaemonError",
    "DataError",
    "Device",
    "DeviceArray",
    "DeviceError",
    "DoesNotFitError",
    "Error",
    "Future",
    "InvalidError",
    "LimitError",
    "NamedArray",
    "NotFoundError",
    "Offenders",
    "Stats",
    "Submitter",
    "Tallies",
    "TimedOutError",
    "accept_named",
    "atomic",
    "batch",
    "bin",
    "convert",
    "convert_each",
    "create_named",
    "default_client",
    "dequantize",
    "dequantize_blocks",
    "global_scale",
    "device_array",
    "dot",
    "dtype",
    "fill",
    "fill_each",
    "host_array",
    "merge",
    "open_named",
    "quantize",
    "quantize_blocks",
    "reduce",
    "reduce_each",
    "reduce_pairs",
    "remove_named",
    "status",
    "to_device",
    "type_name",
]
