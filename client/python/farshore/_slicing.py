"""NumPy's indices, as the attributes of StridedSlice or the input of Gather."""

import collections
import operator
from typing import Any

import numpy as np
import numpy.typing as npt

from farshore import _errors

_MAX_INDEX = (1 << 63) - 1


def positions_of(index: list[Any] | range | npt.NDArray[Any]) -> npt.NDArray[Any]:
    positions = np.asarray(index)
    if positions.size == 0 and not isinstance(index, np.ndarray):
        return positions.astype(np.int32)
    if positions.dtype.kind not in "iu":
        raise _errors.ArgumentError(f"an array of positions has integers, not {positions.dtype}")
    if positions.dtype == np.uint64:
        return np.asarray(np.minimum(positions, np.uint64(_MAX_INDEX)), np.int64)
    return positions.astype(np.promote_types(positions.dtype, np.int32), copy=False)


def _clamped(bound: Any, default: int) -> int:
    """A slice's bounds may be any distance outside an axis."""
    return default if bound is None else max(-_MAX_INDEX, min(operator.index(bound), _MAX_INDEX))


def attrs_of(index: Any) -> dict[str, Any]:
    masks: collections.Counter[str] = collections.Counter()
    begin, end, strides = [], [], []
    for place, entry in enumerate(index if isinstance(index, tuple) else (index,)):
        if entry is None or entry is Ellipsis:
            masks["new_axis_mask" if entry is None else "ellipsis_mask"] |= 1 << place
            entry = slice(0, 0)
        elif isinstance(entry, bool | np.bool_) or np.ndim(entry) > 0:
            raise _errors.ArgumentError(
                "an index has integers, slices, None and ..., or is one array of positions;"
                f" this has a {type(entry).__name__}"
            )
        elif not isinstance(entry, slice):
            masks["shrink_axis_mask"] |= 1 << place
            entry = slice(operator.index(entry), 0)
        masks["begin_mask"] |= (entry.start is None) << place
        masks["end_mask"] |= (entry.stop is None) << place
        begin.append(_clamped(entry.start, 0))
        end.append(_clamped(entry.stop, 0))
        strides.append(_clamped(entry.step, 1))
    return {"begin": begin, "end": end, "strides": strides, **masks}
