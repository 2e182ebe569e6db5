"""Host data (NumPy arrays, lists, pandas columns) as plain numeric NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_numpy(value: Any) -> NDArray[Any]:
    if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.dtype.isnative:
        return value
    if np.ma.is_masked(value):
        raise TypeError("A NumPy masked array would lose its mask. Pass x.data, with mask=~x.mask.")
    if value is None:
        raise TypeError("Expected an array, got None.")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(
            "Expected an array, got rows of unequal lengths. Pad them, and pass a mask."
        ) from None
    if array.dtype.itemsize < 4 and "float" in array.dtype.name:  # includes bfloat16, alien to NumPy
        return array.astype(np.float32)
    if array.dtype.kind == "O":  # nullable pandas columns, None, Decimal
        try:
            filled = value.to_numpy(dtype=object, na_value=np.nan) if hasattr(value, "to_numpy") else array
            return np.asarray(filled, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"Expected real numbers, got {type(value).__name__}: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Expected real numbers, got {array.dtype}. Encode class names as integers.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
