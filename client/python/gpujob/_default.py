"""The package's own functions. A job on ordinary host memory runs in this process, and any other on
a connection that is made on first use."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from . import _core
from ._arrays import DeviceArray, PrivateMemory
from ._client import Client, documented
from ._connection import Connection, open_connection, shared_connection
from ._core import run
from ._cuda_tensors import CudaTensor
from ._plan import Plan

P = ParamSpec("P")
T = TypeVar("T")


def default_client() -> Client:
    """A client on the connection that the package's own functions use."""
    return Client._on(shared_connection())


def job_function(plan: Callable[P, Plan[T]]) -> Callable[P, T]:
    def function(*given: P.args, **named: P.kwargs) -> T:
        return run(None, plan, given, named)  # type: ignore[no-any-return]

    return documented(function, plan)


def client_function(method: Callable[Concatenate[Client, P], T]) -> Callable[P, T]:
    def function(*given: P.args, **named: P.kwargs) -> T:
        return method(default_client(), *given, **named)

    return documented(function, method)


def connection_for(operands: list[Any]) -> Connection | None:
    """Where a job with these unusual operands runs. A private array can be reached in one way."""
    arrays = (each.named if isinstance(each, CudaTensor) else each for each in operands)
    memories = [array._memory for array in arrays if isinstance(array, DeviceArray)]
    if memories:
        private = (memory for memory in memories if isinstance(memory, PrivateMemory))
        return next(private, memories[0]).connection
    if any(isinstance(operand, CudaTensor) for operand in operands):
        return shared_connection()
    has_host_array = any(isinstance(operand, np.ndarray) for operand in operands)
    return open_connection() if has_host_array else None


_core.hooks["connection_for"] = connection_for
