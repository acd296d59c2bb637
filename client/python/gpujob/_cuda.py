"""Maps named buffers and copies tensors with the CUDA driver, which nothing else here loads."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ._errors import CudaError, DeviceError

_POSIX_FILE_DESCRIPTOR = 1  # CUmemAllocationHandleType
_LOCATION_DEVICE = 1  # CUmemLocationType
_READ_WRITE = 3  # CUmemAccess_flags
_BLOCK_THREADS, _MOST_BLOCKS = 256, 1 << 16
_MOST_AXES = 32  # in _strided_copy.ptx

STREAM = 1  # the legacy default stream, in both DLPack's numbering and the driver's


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as cause:
        raise DeviceError(f"sharing GPU memory needs the CUDA driver here: {cause}") from None


def _call(function: str, *arguments: object) -> None:
    code = getattr(_driver(), function)(*arguments)
    if code:
        cuda = CudaError(
            code, _describe("cuGetErrorName", code), _describe("cuGetErrorString", code)
        )
        error = DeviceError(f"cannot share GPU memory: {function}: {cuda.name} ({cuda.text})")
        error.stage, error.cuda = "allocate", cuda
        raise error


def _describe(function: str, code: int) -> str:
    text = c_char_p()
    getattr(_driver(), function)(code, byref(text))
    return (text.value or b"unknown").decode()


@functools.cache
def device_with(uuid: bytes) -> int:
    """This process's number for the daemon's GPU."""
    _call("cuInit", 0)
    count, found = c_int(), ctypes.create_string_buffer(16)
    _call("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        _call("cuDeviceGetUuid_v2", found, _handle_of(ordinal))
        if found.raw == uuid:
            return ordinal
    raise DeviceError(f"the daemon's GPU, {uuid.hex()}, is not visible; see CUDA_VISIBLE_DEVICES")


def _handle_of(ordinal: int) -> c_int:
    device = c_int()
    _call("cuDeviceGet", byref(device), ordinal)
    return device


@functools.cache
def _primary_context(ordinal: int) -> c_void_p:
    """The context that PyTorch and CuPy use too. Like them, the package keeps it for good."""
    context = c_void_p()
    _call("cuDevicePrimaryCtxRetain", byref(context), _handle_of(ordinal))
    return context


@contextlib.contextmanager
def _current(ordinal: int) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _primary_context(ordinal))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


class Mapping:
    """The memory, readable and writable at `address` for as long as this object lives."""

    def __init__(self, descriptor: int, size: int, ordinal: int) -> None:
        handle, address, length = c_uint64(), c_uint64(), c_size_t(size)
        zero = c_uint64(0)
        access = (c_int * 3)(_LOCATION_DEVICE, ordinal, _READ_WRITE)  # CUmemAccessDesc
        with _current(ordinal), contextlib.ExitStack() as undo:
            shared = c_void_p(descriptor), _POSIX_FILE_DESCRIPTOR
            _call("cuMemImportFromShareableHandle", byref(handle), *shared)
            undo.callback(_driver().cuMemRelease, handle)
            _call("cuMemAddressReserve", byref(address), length, zero, zero, zero)
            undo.callback(_driver().cuMemAddressFree, address, length)
            _call("cuMemMap", address, length, zero, handle, zero)
            undo.callback(_driver().cuMemUnmap, address, length)
            _call("cuMemSetAccess", address, length, access, c_size_t(1))
            weakref.finalize(self, _unmap, undo.pop_all(), ordinal, os.getpid()).atexit = False
        self.address = address.value


def _unmap(undo: contextlib.ExitStack, ordinal: int, owner: int) -> None:
    if os.getpid() != owner:
        return  # CUDA does not work in a forked child
    # A context that has faulted refuses every call, and its memory goes with the process.
    with contextlib.suppress(DeviceError), _current(ordinal), undo:
        _call("cuCtxSynchronize")  # a tensor may be dropped while kernels still use it


def synchronize(ordinal: int) -> None:
    with _current(ordinal):
        _call("cuStreamSynchronize", c_void_p(STREAM))


def copy(ordinal: int, tensors: list[tuple[NDArray[Any], int]], base: int, *, unpack: bool) -> None:
    """Copies each tensor to its place after `base` in row-major order, or back, and waits."""
    with _current(ordinal):
        for layout, place in tensors:
            if layout.size:
                _start_copy(ordinal, layout, base + place, unpack)
        _call("cuStreamSynchronize", c_void_p(STREAM))


def _start_copy(ordinal: int, layout: NDArray[Any], packed: int, unpack: bool) -> None:
    tensor, stream = layout.__array_interface__["data"][0], c_void_p(STREAM)
    if layout.flags.c_contiguous:
        ends = map(c_uint64, (tensor, packed) if unpack else (packed, tensor))
        _call("cuMemcpyDtoDAsync_v2", *ends, c_size_t(layout.nbytes), stream)
        return
    axes = zip(layout.shape[::-1], layout.strides[::-1], strict=True)
    words = tensor, packed, layout.size, layout.itemsize, unpack, layout.ndim
    table = (c_int64 * (len(words) + 2 * _MOST_AXES))(*words, *sum(axes, ()))
    grid = min(-(-layout.size // _BLOCK_THREADS), _MOST_BLOCKS), 1, 1, _BLOCK_THREADS, 1, 1
    parameters = (c_void_p * 1)(ctypes.addressof(table))
    _call("cuLaunchKernel", _strided_copy(ordinal), *grid, 0, stream, parameters, None)


@functools.cache
def _strided_copy(ordinal: int) -> c_void_p:
    """The kernel, in the current context. The driver compiles it, so a build needs no toolkit."""
    module, kernel = c_void_p(), c_void_p()
    source = Path(__file__).with_name("_strided_copy.ptx").read_bytes()
    _call("cuModuleLoadData", byref(module), source)
    _call("cuModuleGetFunction", byref(kernel), module, b"strided_copy")
    return kernel
