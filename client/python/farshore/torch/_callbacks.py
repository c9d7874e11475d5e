"""What the extension calls, as operators. See csrc/python.h."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import grpc
import torch

from farshore import _bulk, _errors
from farshore.torch import _extension, _sessions
from farshore.v1 import ops_pb2

F = TypeVar("F", bound=Callable[..., Any])

_library = torch.library.Library("farshore_python", "DEF")

# See ERROR_REASON_TORCH_FAILED.
_TYPES: dict[int, type[Exception]] = {
    grpc.StatusCode.ABORTED.value[0]: torch.linalg.LinAlgError,
    grpc.StatusCode.FAILED_PRECONDITION.value[0]: TypeError,
    grpc.StatusCode.INVALID_ARGUMENT.value[0]: ValueError,
    grpc.StatusCode.OUT_OF_RANGE.value[0]: IndexError,
    grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]: torch.OutOfMemoryError,
    grpc.StatusCode.UNIMPLEMENTED.value[0]: NotImplementedError,
}
_LATE = " failed earlier"
_fallbacks: set[str] = set()


def _versions(remote: _sessions.Remote) -> str:
    return f"the client has PyTorch {torch.__version__}, and the worker {remote.version}"


def _as_torch_error(remote: _sessions.Remote, code: int, message: str) -> Exception:
    error = _TYPES.get(code, RuntimeError)(message)
    if _LATE in message:
        error.add_note("Set FARSHORE_BLOCKING=1 to have this raised at the line that failed.")
    elif remote.version != torch.__version__ and "the worker's" in message:
        error.args = (f"{message} ({_versions(remote)})",)
    return error


def _callback(schema: str) -> Callable[[F], F]:
    """The function gets the Remote of the operator's first argument, in its place."""

    def register(function: F) -> F:
        @_extension.untraced
        @functools.wraps(function)
        def call(device: int | torch.Tensor, *arguments: Any) -> Any:
            if isinstance(device, torch.Tensor):
                device, arguments = device.device.index, (device, *arguments)
            remote = _sessions.opened.get(device) or _sessions.get(device)
            try:
                return function(remote, *arguments)
            except (_errors.OutOfMemoryError, _errors.TorchError) as error:
                if _LATE in str(error) or isinstance(error, MemoryError):
                    remote.forget_failures()
                code = getattr(error, "code", grpc.StatusCode.RESOURCE_EXHAUSTED.value[0])
                raise _as_torch_error(remote, code, str(error)) from None

        _library.impl(_library.define(schema), call, "CompositeExplicitAutograd")
        return function

    return register


@_callback("open(int device) -> ()")
def _open(_: _sessions.Remote) -> None:
    """Finding the Remote has opened it."""


@_callback("flush(int device) -> ()")
def _flush(remote: _sessions.Remote) -> None:
    remote.queue.flush()


@_callback("wait(int device, int address, int size) -> Tensor")
def _wait(remote: _sessions.Remote, address: int, size: int) -> torch.Tensor:
    """Takes a serialised Op, and returns a serialised OpResult."""
    result = remote.queue.wait(ops_pb2.Op.FromString(bytes(_extension.memory_at(address, size))))
    # A tensor cannot be made from an empty buffer.
    result.op = 0
    with torch._C._DisableTorchDispatch():
        return torch.frombuffer(bytearray(result.SerializeToString()), dtype=torch.uint8)


@_callback("synchronize(int device) -> ()")
def _synchronize(remote: _sessions.Remote) -> None:
    remote.query()
    if status := remote.unreported:
        remote.unreported = None
        raise _as_torch_error(remote, status.failure_code, status.failure)


@_callback("read(int device, int buffer, int offset, int address, int size) -> ()")
def _read(remote: _sessions.Remote, buffer: int, offset: int, address: int, size: int) -> None:
    _bulk.read(remote.queue, buffer, offset, _extension.memory_at(address, size), None)


@_callback("upload(Tensor destination, int buffer, Tensor host, bool stable) -> ()")
def _upload(
    remote: _sessions.Remote,
    destination: torch.Tensor,
    buffer: int,
    host: torch.Tensor,
    stable: bool,
) -> None:
    remote.uploads.add(destination, buffer, host, stable)


@_callback("queue_upload(int device, int buffer) -> ()")
def _queue_upload(remote: _sessions.Remote, buffer: int) -> None:
    remote.uploads.queue_for(buffer)


@_callback("transfer(int device, int buffer, int source, int origin, int offset, int size) -> ()")
def _transfer(
    remote: _sessions.Remote, buffer: int, source: int, origin: int, offset: int, size: int
) -> None:
    export = ops_pb2.BufferExport(buffer=origin, offset=offset, size=size)
    arrival = ops_pb2.BufferImport(buffer=buffer)
    _bulk.transfer(remote.queue, arrival, _sessions.opened[source].queue, export)


@_callback("memory(int device, bool reset_peak) -> (int, int)")
def _memory(remote: _sessions.Remote, reset_peak: bool) -> tuple[int, int]:
    memory = remote.session.memory(reset_peak=reset_peak)
    return memory.bytes, memory.peak_bytes


@_callback("memory_limit(int device, int wanted) -> int")
def _memory_limit(remote: _sessions.Remote, wanted: int) -> int:
    """The extension raises OutOfMemoryError if this is less than `wanted`."""
    limit = remote.query().memory_limit
    if limit < wanted:
        remote.forget_failures()
    return limit


@_callback("memory_info(int device) -> (int, int)")
def _memory_info(remote: _sessions.Remote) -> tuple[int, int]:
    """The bytes that are free, and those in all."""
    limit, state = remote.query().memory_limit, remote.session.state()
    return limit - state.memory_used, state.memory_budget or remote.session.device.memory


@_callback("allow_fallback(int device, str name, bool has_cpu_kernel) -> ()")
def _allow_fallback(remote: _sessions.Remote, name: str, has_cpu_kernel: bool) -> None:
    if not has_cpu_kernel:
        raise NotImplementedError(
            f"{name} cannot run on farshore: the worker's PyTorch has no kernel for it, and it has"
            " none for this machine's CPU. Compiled CUDA extensions do not work"
            f" ({_versions(remote)})"
        )
    if name not in _fallbacks:
        _fallbacks.add(name)
        warnings.warn(
            f"the worker has no {name}, so it runs on this machine's CPU, which copies its tensors"
            f" both ways ({_versions(remote)})",
            stacklevel=3,
        )


@_extension.untraced
def _attempt() -> bool:
    try:
        _extension.ops.resume_inference()
    except Exception:
        return False
    return True


_library.impl(_library.define("attempt() -> bool"), _attempt, "CompositeExplicitAutograd")
