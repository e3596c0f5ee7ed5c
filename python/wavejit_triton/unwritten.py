"""Under `--check`, tells the device which bytes of a `torch.empty` nothing has written.

The device sees what kernels write, but not what the host does. Two things make up for that, and each errs
towards "written":

- An in-place function of PyTorch's marks all from the first to the last byte of the view that it is given.
- The storage starts full of `FILLER`, and before a launch every word that has changed is marked. That catches
  writers that we never see, such as autograd and C extensions.
"""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from typing import Any

import torch

from . import library, storages
from .storages import Block

IS_CHECKING = os.environ.get("WAVEJIT_CHECK", "") not in ("", "0")

# No likely value, and small and finite in each type of float.
FILLER = 0x0DB5_13A7_0C9E_11D3
FILLER_BYTES = FILLER.to_bytes(8, sys.byteorder)

MAKERS = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
OPERATORS = "add sub mul div truediv floordiv mod pow and or xor lshift rshift".split()
WRITING_OPERATORS = {"__setitem__", *(f"__i{operator}__" for operator in OPERATORS)}
# These are in place, but leave the bytes alone.
RESHAPERS = {"as_strided_", "detach_", "requires_grad_", "squeeze_", "t_", "transpose_", "unsqueeze_"}
# These hand the bytes to another library.
EXPORTERS = {"__array__", "__dlpack__", "numpy"}

# The watched blocks that a kernel may reach without their being its arguments.
exposed: weakref.WeakSet[Block] = weakref.WeakSet()


def follow(function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    """Notes what a call of PyTorch's has done."""
    name = getattr(function, "__name__", "").partition(".")[0]
    is_in_place = name.endswith("_") and not name.endswith("__") and name not in RESHAPERS

    if kwargs.get("out") is not None:
        written = storages.tensors_in([kwargs["out"]])
    elif name in MAKERS:
        _watch(result)
        return
    elif name == "__setitem__" and _is_plain_index(args[1]):
        written = [args[0].detach()[args[1]]] if storages.block_of(args[0]).is_watched else []
    elif is_in_place or name in WRITING_OPERATORS:
        written = storages.tensors_in(args[:1] or kwargs.values())
    elif name in EXPORTERS and not storages.block_of(args[0]).is_on_gpu:
        written = [args[0]]
    else:
        return

    for tensor in written:
        _mark_written(tensor)


def follow_transfer(source: torch.Tensor, copy: torch.Tensor) -> None:
    """A copy of a whole storage that is still untouched is as unwritten."""
    block = storages.block_of(source)
    is_untouched = block.is_watched and not block.address
    if is_untouched and source.untyped_storage().nbytes() == source.nbytes:
        _watch(copy)


def catch_up(blocks: list[Block]) -> None:
    """Before a launch, marks what the host has written to its arguments and to all else in its reach."""
    for block in {*blocks, *exposed}:
        if block.is_watched and block.address:
            block.is_watched = library.get().c.wavejitMarkChanged(block.address, block.size, FILLER)


def _is_plain_index(index: object) -> bool:
    """Whether indexing with it gives a view."""
    parts = index if isinstance(index, tuple) else (index,)
    return all(part is None or part is Ellipsis or type(part) in (int, slice) for part in parts)


def _watch(tensor: torch.Tensor) -> None:
    storage = storages.storage_of(tensor)
    if storage is None or type(tensor) is not torch.Tensor or storage.device.type != "cpu":
        return

    # Each copy doubles the part that is filled.
    start, size = storages.host_address(storage), storage.nbytes()
    filled = min(size, len(FILLER_BYTES))
    ctypes.memmove(start, FILLER_BYTES, filled)
    while filled < size:
        more = min(filled, size - filled)
        ctypes.memmove(start + filled, start, more)
        filled += more

    storages.block_of(tensor).is_watched = size > 0


def _mark_written(view: torch.Tensor) -> None:
    block = storages.block_of(view)
    if not block.is_watched or view.numel() == 0:
        return

    last = sum((size - 1) * stride for size, stride in zip(view.shape, view.stride(), strict=True))
    extent = (last + 1) * view.element_size()
    is_whole = extent == view.untyped_storage().nbytes()

    if block.address or not is_whole:
        library.get().c.wavejitMarkWritten(storages.device_address(view, block), extent)
    if is_whole:
        block.is_watched = False
