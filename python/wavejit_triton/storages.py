"""Remembers which tensors are on the GPU, and lends their bytes to the device.

Every tensor is really one of PyTorch's CPU tensors. Its storage carries a `Block`, which all its views share
and which dies with it. All of this expects `GpuMode` to be off, as it is inside that mode's handlers.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from . import library

BLOCK_ATTRIBUTE = "_wavejit_block"

# `pytorch` replaces the public method by one that gives device addresses.
host_address = torch._C.StorageBase.data_ptr


@dataclass
class Usage:
    """The bytes of the storages that are on the GPU."""

    current: int = 0
    peak: int = 0


class Strangers(threading.local):
    """Where a tensor is taken to be if no function of PyTorch's was seen to make it.

    That is the host, as for `torch.from_numpy`, except during a call on the GPU's tensors. Such a call may
    show the program's hooks what it has made, as `backward` does with gradients.
    """

    are_on_gpu = False


usage = Usage()
strangers = Strangers()

# By device address: the blocks whose address the program has taken, so that any kernel may reach them.
_exposed: weakref.WeakValueDictionary[int, Block] = weakref.WeakValueDictionary()


class Block:
    """What is known of one storage."""

    is_pinned = False
    # Whether a check follows which of its bytes have been written; see `unwritten`.
    is_watched = False
    # The tensor and the call that last gave its address away, in words.
    exposure = ""

    # The loan, if `address` is not 0.
    address = 0
    host = 0
    size = 0

    def __init__(self, is_on_gpu: bool, size: int) -> None:
        self.is_on_gpu = is_on_gpu
        self.counted_bytes = size if is_on_gpu else 0
        usage.current += self.counted_bytes
        usage.peak = max(usage.peak, usage.current)

    # Python may clear this module's globals before the last tensor dies.
    def __del__(self, usage: Usage = usage) -> None:
        usage.current -= self.counted_bytes
        if self.address:
            self.end_loan(self.address)

    def lend(self, storage: torch.UntypedStorage) -> int:
        """The device address of the storage's first byte."""
        self.notice_move(storage)
        if not self.address:
            functions = library.get().c
            self.end_loan = functions.wavejitEndLoan
            self.host, self.size = host_address(storage), storage.nbytes()
            self.address = functions.wavejitLend(self.host, self.size, self.is_watched)
            if not self.address:
                raise MemoryError(f"wavejit's device cannot take a storage of {self.size} bytes")
        return self.address

    def notice_move(self, storage: torch.UntypedStorage) -> None:
        """Ends the loan if the storage has been resized, since its old bytes are gone."""
        if self.address and (self.host != host_address(storage) or self.size != storage.nbytes()):
            self.end_loan(self.address)
            self.address = 0
            self.is_watched = False

    def expose(self, exposure: str) -> None:
        self.exposure = exposure
        _exposed[self.address] = self


def storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    """None for a tensor that has none, such as a sparse one."""
    try:
        return tensor.untyped_storage()
    except (RuntimeError, NotImplementedError):
        # `torch.vmap` and `torch.func` wrap their tensors.
        functorch = torch._C._functorch
        if functorch.is_functorch_wrapped_tensor(tensor):
            return storage_of(functorch.get_unwrapped(tensor))
        return None


def known_block(holder: object) -> Block | None:
    block: Block | None = getattr(holder, BLOCK_ATTRIBUTE, None)
    return block


def attach(holder: object, is_on_gpu: bool, size: int) -> Block:
    block = Block(is_on_gpu, size)
    setattr(holder, BLOCK_ATTRIBUTE, block)
    return block


def place(tensor: torch.Tensor, is_on_gpu: bool) -> Block:
    """The tensor's block. If it has none yet, it gets one in the given place."""
    storage = storage_of(tensor)
    if storage is None:
        return known_block(tensor) or attach(tensor, is_on_gpu, 0)
    return known_block(storage) or attach(storage, is_on_gpu, storage.nbytes())


def block_of(tensor: torch.Tensor) -> Block:
    return place(tensor, strangers.are_on_gpu)


def device_address(tensor: torch.Tensor, block: Block) -> int:
    """Where kernels find the tensor's first element. As on a GPU, that is null if it has none."""
    start = tensor.data_ptr()
    if not start:
        return 0
    return block.lend(tensor.untyped_storage()) + start - block.host


def exposure_at(address: int) -> str:
    """How the program came by the storage that starts at this address, of the device or the host."""
    for block in _exposed.values():
        if address in (block.address, block.host):
            return block.exposure
    return ""


def tensors_in(values: Iterable[object]) -> list[torch.Tensor]:
    """The tensors among some values, and in the lists and tuples among them."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)) and value and not isinstance(value[0], (int, float)):
            found += tensors_in(value)
    return found
