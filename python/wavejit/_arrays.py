"""Finds the memory of any CPU array, without a copy."""

from typing import Any

import numpy as np

from . import _dlpack
from ._dlpack import Export


def export(array: Any) -> Export:
    """A message that this raises goes on from the argument's name."""
    if isinstance(array, np.ndarray):
        found = _of_numpy(array)
    elif hasattr(array, "__dlpack__"):
        found = _dlpack.export(array)
    else:
        try:
            view = memoryview(array)
        except TypeError:
            raise TypeError(f"must be an array or None, not {type(array).__name__}") from None
        found = _of_numpy(np.asarray(view))

    if not found.is_contiguous:
        raise ValueError("is strided, or not in C order; pass a contiguous copy, and read results from that")
    return found


def _of_numpy(array: np.ndarray) -> Export:
    if array.dtype.hasobject:
        raise TypeError("holds Python objects")
    if not array.dtype.isnative:
        raise TypeError(f"has the wrong byte order ({array.dtype.str})")

    return Export(
        # An array refuses to be resized while it has a view.
        owner=array.view(),
        address=array.__array_interface__["data"][0],
        count=array.size,
        kind="B" if array.dtype.name == "bfloat16" else array.dtype.kind,
        item_size=array.itemsize,
        is_contiguous=array.flags.c_contiguous,
        is_read_only=not array.flags.writeable,
    )


def element_type(kind: str, size: int) -> str | None:
    """The name that SFIR gives these elements, or the parts of complex ones. None if it has none."""
    if kind == "c":
        kind, size = "f", size // 2
    prefix = {"i": "i", "u": "u", "b": "u", "f": "f", "B": "bf"}.get(kind)
    return prefix and f"{prefix}{8 * size}"
