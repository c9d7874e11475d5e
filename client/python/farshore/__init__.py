"""NumPy arrays and your own kernels on a remote GPU.

with farshore.connect() as gpu:
    x = gpu.array(np.arange(4, dtype=np.float32))
    scale = gpu.compile(source, "scale")
    scale(4, 1, (x, 3))
    print(x.get())
"""

__version__ = "0.3.0"

from farshore._array import Array
from farshore._blobs import Blob
from farshore._client import Client, SessionOptions, connect
from farshore._errors import (
    AlreadyExistsError,
    ArgumentError,
    BatchTimeoutError,
    CertificateError,
    CompileError,
    DataLossError,
    DeviceFaultError,
    Error,
    MissingBlobsError,
    NotFoundError,
    OutOfMemoryError,
    PermissionDeniedError,
    ResourceExhaustedError,
    SessionEndedError,
    TensorFlowError,
    UnauthenticatedError,
    UnavailableError,
)
from farshore._graph import Graph, Parameter, Recording
from farshore._job import Job, Result
from farshore._kernel import Kernel
from farshore._model import Model
from farshore._progress import Progress
from farshore._session import Session
from farshore._span import Span
from farshore._task import Task
from farshore._tensor import Tensor
from farshore._texture import Histogram, Operator, Reduction, Texture

__all__ = [
    "AlreadyExistsError",
    "ArgumentError",
    "Array",
    "BatchTimeoutError",
    "Blob",
    "CertificateError",
    "Client",
    "CompileError",
    "DataLossError",
    "DeviceFaultError",
    "Error",
    "Graph",
    "Histogram",
    "Job",
    "Kernel",
    "MissingBlobsError",
    "Model",
    "NotFoundError",
    "Operator",
    "OutOfMemoryError",
    "Parameter",
    "PermissionDeniedError",
    "Progress",
    "Recording",
    "Reduction",
    "ResourceExhaustedError",
    "Result",
    "Session",
    "SessionEndedError",
    "SessionOptions",
    "Span",
    "Task",
    "Tensor",
    "TensorFlowError",
    "Texture",
    "UnauthenticatedError",
    "UnavailableError",
    "connect",
]
