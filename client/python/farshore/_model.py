"""SavedModels, which the worker runs on TensorFlow."""

import functools
import os
import pathlib
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from farshore import _blobs, _dtypes, _errors, _object, _progress, _tensor
from farshore.v1 import model_pb2, ops_pb2, tensor_pb2


def load(
    owner: _object.Owner,
    folder: str | os.PathLike[str],
    tags: Iterable[str],
    progress: _progress.Progress | None,
) -> "Model":
    root, queue = pathlib.Path(folder), owner._queue
    described = ops_pb2.ModelLoad(tags=[tags] if isinstance(tags, str) else tags)
    assets = [path for path in root.glob("assets/**/*") if path.is_file()]
    blobs = []
    for path in [root / "saved_model.pb", *root.glob("variables/variables.*"), *assets]:
        blobs.append(_blobs.upload(queue.route.scheduler, memoryview(path.read_bytes()), progress))
        described.files[path.relative_to(root).as_posix()].CopyFrom(blobs[-1].content())
    return Model(owner, queue.make_and_wait("model", ops_pb2.Op(model_load=described), blobs)[0])


def _converted(value: float | list[Any], spec: model_pb2.TensorSpec) -> npt.NDArray[Any]:
    """Floats are rounded to the input's dtype. No other value may change."""
    dtype = _dtypes.name_of(spec.dtype)
    try:
        converted = np.asarray(value, dtype)
        if converted.dtype.kind in "fc" or np.array_equal(converted, value):
            return converted
    except (OverflowError, TypeError, ValueError):
        pass
    raise _errors.ArgumentError(
        f'the input "{spec.name}" takes {dtype}, which cannot hold {reprlib.repr(value)}'
    )


class Model(_object.Object):
    """A SavedModel. Make one with Session.load_model. Its runs only queue their work."""

    @functools.cached_property
    def signatures(self) -> dict[str, model_pb2.Signature]:
        """The model's signatures, by name. The first access waits."""
        describe = model_pb2.ModelDescribe(model=self._number_in(self._queue))
        info = self._queue.wait(ops_pb2.Op(model_describe=describe)).model
        return {each.name: each for each in info.signatures}

    def __call__(
        self, signature: str = "serving_default", /, **inputs: Any
    ) -> dict[str, _tensor.Tensor]:
        """Runs a signature. Python's own numbers and lists get the dtypes that it takes."""
        if signature not in self.signatures:
            raise _errors.ArgumentError(
                f"there is no signature {signature!r}; there are {sorted(self.signatures)}"
            )
        declared = self.signatures[signature]
        for spec in declared.inputs:
            value = inputs.get(spec.name)
            if isinstance(value, int | float | list) and spec.dtype != tensor_pb2.DTYPE_STRING:
                inputs[spec.name] = _converted(value, spec)
        names = [spec.name for spec in declared.outputs]
        return dict(zip(names, self.run(inputs, names, signature=signature), strict=True))

    def run(
        self, inputs: Mapping[str, Any], outputs: Iterable[str], *, signature: str = ""
    ) -> list[_tensor.Tensor]:
        """Without a signature, the names are the graph's, such as "serving_default_x:0"."""
        tensors = {name: _tensor.as_tensor(self._owner, each) for name, each in inputs.items()}
        op = model_pb2.ModelRun(model=self._number_in(self._queue), signature=signature)
        for name, tensor in tensors.items():
            op.inputs.add(name=name, tensor=tensor._number_in(self._queue))
        names = [outputs] if isinstance(outputs, str) else list(outputs)

        def numbered(numbers: list[int]) -> ops_pb2.Op:
            for name, number in zip(names, numbers, strict=True):
                op.outputs.add(name=name, tensor=number)
            return ops_pb2.Op(model_run=op)

        handles = self._queue.make_many("tensor", len(names), numbered)
        return [_tensor.Tensor(self._owner, handle) for handle in handles]
