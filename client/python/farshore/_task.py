"""Describes work that a cluster runs by itself, as a part of a job."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np
import numpy.typing as npt

from farshore import _array, _blobs, _casting, _errors, _kernel, _program, _signature
from farshore.v1 import device_pb2, ops_pb2, task_pb2

# The format of the JSON in TaskOutput.note, which `farshore jobs fetch` reads too.
NOTE_FORMAT = 1
# Data up to this size goes inline, since a digest would take about as much room.
_MAX_INLINE_BYTES = 128


@dataclasses.dataclass(frozen=True, eq=False)
class TaskKernel:
    task: "Task"
    number: int


@dataclasses.dataclass(frozen=True, eq=False)
class TaskArray:
    task: "Task"
    number: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # False for a view, which fits a kernel parameter of any dtype.
    typed: bool = True

    def view(self, dtype: npt.DTypeLike) -> "TaskArray":
        """As Array.view."""
        item = _array.device_dtype(dtype)
        count = _array.count_in(math.prod(self.shape) * self.dtype.itemsize, item)
        return TaskArray(self.task, self.number, (count,), item, typed=False)


Argument = TaskArray | _kernel.TensorMap | _kernel.Scalar


@dataclasses.dataclass(frozen=True, eq=False)
class Output:
    """An array as its task leaves it. Later tasks of the job can take it."""

    array: TaskArray
    index: int


class Task:
    """Collects kernels, arrays and steps, for Client.submit. Nothing runs now.

    `timeout` is in seconds, for each step. The other options pick the device, as for a
    session. A task that is `isolated`, compares or times shares its process with no other.
    """

    def __init__(
        self,
        name: str = "",
        *,
        api: str | None = None,
        device: str = "",
        architecture: str = "",
        labels: Mapping[str, str] | None = None,
        timeout: float | None = None,
        isolated: bool = False,
    ) -> None:
        selector = device_pb2.DeviceSelector(
            api=_program.api_named(api), name=device, architecture=architecture, labels=labels
        )
        self._task = task_pb2.Task(name=name, device=selector, isolated=isolated)
        if timeout is not None:
            self._task.timeout.FromMicroseconds(round(timeout * 1e6))
        # What the cluster needs as blobs, by their digests.
        self._blobs: dict[str, memoryview] = {}
        # References to other tasks' outputs, which Client.submit completes with task numbers.
        self._links: list[tuple[task_pb2.OutputOfTask, Output]] = []

    def compile(
        self,
        source: _program.Source,
        name: str = "",
        *,
        language: str | None = None,
        options: Iterable[str] = (),
        defines: _program.Defines | None = None,
        headers: Mapping[str, _program.Source] | None = None,
    ) -> TaskKernel:
        """As Session.compile. The task runs only on devices that take the language."""
        alloc = _program.describe(
            self._content,
            self._task.device.api,
            source,
            language=language,
            options=options,
            defines=defines or {},
            headers=headers or {},
        )
        alloc.entry = name
        self._task.programs.add(sources=[alloc])
        return TaskKernel(self, len(self._task.programs))

    def zeros(self, shape: _array.Shape, dtype: npt.DTypeLike = np.float32) -> TaskArray:
        sizes, item = _array.as_shape(shape), _array.device_dtype(dtype)
        if any(size < 0 for size in sizes):
            raise _errors.ArgumentError(f"the shape {sizes} has a negative size")
        self._task.buffers.add(size=math.prod(sizes) * item.itemsize)
        return TaskArray(self, len(self._task.buffers), sizes, item)

    def array(self, values: npt.ArrayLike | Output) -> TaskArray:
        """A NumPy array must stay as it is until the job is submitted."""
        like = values.array if isinstance(values, Output) else np.asarray(values)
        array = self.zeros(like.shape, like.dtype)
        self._describe(values, array, self._task.buffers[-1].data)
        return array

    def launch(
        self,
        kernel: TaskKernel,
        grid: _array.Shape,
        block: _array.Shape = (),
        args: Iterable[Argument] = (),
        **options: Unpack[_kernel.LaunchOptions],
    ) -> None:
        self._task.steps.add(run=self._launch(kernel, grid, block, args, options))

    def time(
        self,
        kernel: TaskKernel,
        grid: _array.Shape,
        block: _array.Shape = (),
        args: Iterable[Argument] = (),
        *,
        warm_up: int = 3,
        repeats: int = 20,
        flush_cache: bool = False,
        **options: Unpack[_kernel.LaunchOptions],
    ) -> None:
        """Adds to the result's `timings`. Other sessions on the device pause meanwhile."""
        launch = self._launch(kernel, grid, block, args, options)
        launch.flush_cache = flush_cache
        self._task.steps.add(
            time=task_pb2.TimeStep(launch=launch, warm_up=warm_up, repeats=repeats)
        )

    def compare(
        self,
        array: TaskArray,
        reference: npt.ArrayLike | Output,
        *,
        atol: float = 0,
        rtol: float = 0,
    ) -> None:
        """Fails the task unless the two are close. The reference never reaches its device."""
        dtype = f"DTYPE_{array.dtype.name.upper()}"
        step = task_pb2.CompareStep(
            buffer=self._own(array), dtype=dtype, absolute=atol, relative=rtol
        )
        self._describe(reference, array, self._task.steps.add(compare=step).compare.reference)

    def output(self, array: TaskArray, name: str = "") -> Output:
        """Keeps an array after the last step.

        `farshore jobs fetch` takes a `name` with an ending, such as "a/b.png", for its path and
        format. Any other output becomes a .npy file, named after the task and `name`.
        """
        note = {"format": NOTE_FORMAT, "dtype": array.dtype.name, "shape": array.shape}
        self._task.outputs.add(buffer=self._own(array), name=name, note=json.dumps(note))
        return Output(array, len(self._task.outputs) - 1)

    def _own(self, thing: TaskArray | TaskKernel) -> int:
        if thing.task is not self:
            raise _errors.ArgumentError("the array or kernel belongs to another task")
        return thing.number

    def _content(self, data: bytes | memoryview) -> ops_pb2.Content:
        if len(data) <= _MAX_INLINE_BYTES:
            return ops_pb2.Content(data=bytes(data))
        blob, parts = _blobs.split(memoryview(data))
        self._blobs |= parts
        return blob.content()

    def _describe(
        self, values: npt.ArrayLike | Output, like: TaskArray, data: task_pb2.TaskData
    ) -> None:
        if isinstance(values, Output):
            found: TaskArray | npt.NDArray[Any] = values.array
            self._links.append((data.outputs.add(output=values.index), values))
        else:
            found = _casting.without_loss(values, like.dtype)
            data.content.CopyFrom(self._content(_array.bytes_of(found)))
        if (found.shape, found.dtype) != (like.shape, like.dtype):
            raise _errors.ArgumentError(
                f"the reference is {found.dtype} {found.shape}, not {like.dtype} {like.shape}"
            )

    def _launch(
        self,
        kernel: TaskKernel,
        grid: _array.Shape,
        block: _array.Shape,
        args: Iterable[Argument],
        options: _kernel.LaunchOptions,
    ) -> ops_pb2.ProgramExec:
        return ops_pb2.ProgramExec(
            program=self._own(kernel),
            args=map(self._arg, args),
            **_kernel.describe_launch(grid, block, options),
        )

    def _arg(self, value: Argument) -> _signature.Arg:
        if isinstance(value, _kernel.TensorMap):
            if not isinstance(array := value.memory, TaskArray):
                raise TypeError(f"a task's TensorMap is of its array, not {type(array).__name__}")
            described = value._described(_array.contract_dtype(array.dtype))
            return self._arg(array) | {"tensor_map": described}
        if isinstance(value, TaskArray):
            dtype = _array.declared_dtype(value.dtype) if value.typed else None
            return {"buffer": self._own(value), "dtype": dtype}
        return _kernel.as_scalar(value)
