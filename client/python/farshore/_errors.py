"""The exceptions, and which one stands for each of the server's errors."""

import grpc

from farshore._transport import CallError
from farshore.v1 import batch_pb2


class Error(RuntimeError):
    """The base class of the client's errors."""


class ArgumentError(Error, ValueError):
    """A request is malformed, does not fit its kernel, or passes a limit."""


class CompileError(Error):
    """A program does not compile, or has no such entry point."""

    @property
    def log(self) -> str:
        """What the compiler printed."""
        headline, _, log = str(self).partition(":\n")
        return log or headline


class NotFoundError(Error):
    """There is no such device, checkpoint, job, blob or object."""


class MissingBlobsError(NotFoundError):
    """The cluster has evicted a blob, or never had it."""


class AlreadyExistsError(Error):
    """A checkpoint has that name already."""


class ResourceExhaustedError(Error):
    """The cluster has no room now."""


class OutOfMemoryError(ResourceExhaustedError, MemoryError):
    """The device, or the session's budget, has too little memory left."""


class DeviceFaultError(Error):
    """A kernel faulted. Only a recoverable session goes on."""


class BatchTimeoutError(Error):
    """Work passed the session's timeout. Only a recoverable session goes on."""


class TensorFlowError(Error):
    """TensorFlow refused a model or an operation, crashed, or is missing. The session goes on."""


class TorchError(Error):
    """PyTorch raised an error on the worker. farshore.torch raises PyTorch's own type instead."""

    # The BatchError's, which stands for that type.
    code = 0


class SessionEndedError(Error):
    """The session has ended, and the message says why."""


class DataLossError(SessionEndedError):
    """A session could not be recovered, or a checkpoint is damaged."""


class UnavailableError(Error, ConnectionError):
    """No server answered within the client's `patience`. Queued work is kept."""


class UnauthenticatedError(Error):
    """The cluster wants a token, and got none, a wrong one or a revoked one."""


class PermissionDeniedError(Error):
    """The token's role does not allow the call."""


class CertificateError(Error):
    """The server's certificate is from another authority, for another host, or out of date."""


_BY_REASON: dict[int, type[Error]] = {
    batch_pb2.ERROR_REASON_MISSING_BLOBS: MissingBlobsError,
    batch_pb2.ERROR_REASON_OUT_OF_MEMORY: OutOfMemoryError,
    batch_pb2.ERROR_REASON_COMPILE_FAILED: CompileError,
    batch_pb2.ERROR_REASON_DEVICE_FAULT: DeviceFaultError,
    batch_pb2.ERROR_REASON_TIMEOUT: BatchTimeoutError,
    batch_pb2.ERROR_REASON_SESSION_ENDED: SessionEndedError,
    batch_pb2.ERROR_REASON_TENSORFLOW_FAILED: TensorFlowError,
}

_BY_CODE: dict[grpc.StatusCode, type[Error]] = {
    grpc.StatusCode.INVALID_ARGUMENT: ArgumentError,
    grpc.StatusCode.OUT_OF_RANGE: ArgumentError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: AlreadyExistsError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: ResourceExhaustedError,
    grpc.StatusCode.DATA_LOSS: DataLossError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.UNAUTHENTICATED: UnauthenticatedError,
    grpc.StatusCode.PERMISSION_DENIED: PermissionDeniedError,
}
_BY_NUMBER = {code.value[0]: kind for code, kind in _BY_CODE.items()}


def from_batch(error: batch_pb2.BatchError) -> Error:
    if error.reason == batch_pb2.ERROR_REASON_TORCH_FAILED:
        failure = TorchError(error.message)
        failure.code = error.code
        return failure
    kind = _BY_REASON.get(error.reason) or _BY_NUMBER.get(error.code, Error)
    unknown = error.reason == batch_pb2.ERROR_REASON_UNKNOWN_HANDLE
    return kind(error.message + unknown * " (an earlier error may have kept it from being made)")


def from_call(failure: CallError) -> Error:
    if failure.details.startswith("no device "):
        return NotFoundError(failure.details)
    return _BY_CODE.get(failure.code, Error)(failure.details)
