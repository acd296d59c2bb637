"""Exact array jobs on a shared GPU, through gpujobd.

    >>> half = gpujob.convert(array, "f16")
    >>> total = gpujob.reduce(array, "sum")

These functions run in this process where they can, and connect to the daemon for arrays on the GPU.
A Client has them as methods, sends every job to the daemon, and adds futures.
"""

import typing as _typing

from . import _atomics, _core, _default, _elements, _reductions, _scaling
from ._arrays import DeviceArray as DeviceArray
from ._arrays import NamedArray as NamedArray
from ._client import Batch as Batch
from ._client import Client as Client
from ._client import Device as Device
from ._client import Submitter as Submitter
from ._default import default_client as default_client
from ._errors import BadIndexError as BadIndexError
from ._errors import CancelledError as CancelledError
from ._errors import CudaError as CudaError
from ._errors import DaemonError as DaemonError
from ._errors import DataError as DataError
from ._errors import DeviceError as DeviceError
from ._errors import DoesNotFitError as DoesNotFitError
from ._errors import Error as Error
from ._errors import InvalidError as InvalidError
from ._errors import LimitError as LimitError
from ._errors import NotFoundError as NotFoundError
from ._errors import Offenders as Offenders
from ._errors import TimedOutError as TimedOutError
from ._futures import Future as Future
from ._futures import Tallies as Tallies
from ._reductions import Stats as Stats
from ._scaling import global_scale as global_scale
from ._types import TYPES as TYPES
from ._types import dtype as dtype
from ._types import type_name as type_name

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

if not _typing.TYPE_CHECKING:  # for help(); type checkers go by the imports
    __all__ = [name for name in dir() if not name.startswith("_")]
