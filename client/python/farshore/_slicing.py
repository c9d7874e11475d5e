"""NumPy's basic indexing, as the attributes of StridedSlice."""

import collections
import operator
from typing import Any

import numpy as np

from farshore import _errors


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
        begin.append(entry.start or 0)
        end.append(entry.stop or 0)
        strides.append(1 if entry.step is None else entry.step)
    return {"begin": begin, "end": end, "strides": strides, **masks}
