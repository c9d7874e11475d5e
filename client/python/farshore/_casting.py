"""Converts values on the host, where the caller has not asked for a cast."""

from typing import Any

import numpy as np
import numpy.typing as npt

from farshore import _errors


def without_loss(values: Any, dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    """A C-contiguous array. Floats may be rounded, but nothing is wrapped or cut short."""
    if isinstance(values, np.ndarray | np.generic) and np.can_cast(values.dtype, dtype, "equiv"):
        return np.asarray(values, dtype, order="C")
    if dtype.names:
        loose = np.asarray(values, [(name, object, dtype[name].shape) for name in dtype.names])
        for name in dtype.names:
            without_loss(loose[name].tolist(), dtype[name].base)
        return np.asarray(values, dtype, order="C")
    given = np.asarray(values)
    refusal = f"the values do not fit the dtype {dtype}"
    if given.dtype.kind == "c" and dtype.kind != "c":
        if given.imag.any():
            raise _errors.ArgumentError(f"{refusal}: they are complex")
        values = given = given.real
    try:
        with np.errstate(all="ignore"):
            # In `given`, a list's large integers may have been rounded.
            cast = np.asarray(values if isinstance(values, list | tuple) else given, dtype, "C")
            kept = _kept(given, cast)
    except (OverflowError, ValueError) as error:
        raise _errors.ArgumentError(f"{refusal}: {error}") from None
    if not np.all(kept):
        raise _errors.ArgumentError(f"{refusal}: one is {given[~kept].flat[0]}")
    return cast


def _kept(given: npt.NDArray[Any], cast: npt.NDArray[Any]) -> Any:
    """Which elements the cast has left as they were, but for rounding."""
    if cast.dtype.kind in "fc":
        numbers = given if given.dtype.kind in "biufc" else given.astype(np.complex128)
        return np.isfinite(cast) == np.isfinite(numbers)
    if cast.dtype.kind in "biu" or cast.dtype.kind == given.dtype.kind in "SU":
        return cast == given
    return True
