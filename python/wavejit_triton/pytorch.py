"""Shows PyTorch a GPU: turns `GpuMode` on, and adapts the parts of PyTorch that a mode does not see."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.graph import saved_tensors_hooks

from . import cuda, custom_ops, devices, mode, storages, streams

# The release of HIP whose headers Triton carries. Programs tell an AMD GPU by its being set.
HIP_VERSION = "7.1.25424"

# Lower than those of PyTorch's own devices, so it is asked first.
SERIALIZATION_PRIORITY = 1


@functools.cache
def install() -> None:
    patch(torch.version, hip=HIP_VERSION, cuda=None)
    patch(torch, Generator=Generator, Event=streams.Event, Stream=streams.Stream, compile=compile_nothing)
    cuda.install()
    custom_ops.install()

    # No stream has unfinished work, so none needs a tensor kept.
    patch(torch.Tensor, record_stream=lambda tensor, stream: None)
    patch(torch.UntypedStorage, data_ptr=storage_data_ptr, resize_=resize_storage)
    torch.serialization.register_package(SERIALIZATION_PRIORITY, saved_location, restore_location)

    # A mode belongs to one thread, and is off inside `backward`, which calls the program's own functions.
    mode.GpuMode().__enter__()
    patch(threading.Thread, _bootstrap_inner=mode.in_mode(vars(threading.Thread)["_bootstrap_inner"]))
    patch(torch.autograd, _engine_run_backward=mode.in_mode(torch.autograd.graph._engine_run_backward))
    patch(saved_tensors_hooks, __init__=set_saved_tensors_hooks)


def patch(owner: object, **members: object) -> None:
    for name, member in members.items():
        setattr(owner, name, member)


class GpuGenerator(torch._C.Generator):
    device = devices.GPU


class GeneratorType(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        return GpuGenerator() if devices.is_gpu(device) else torch._C.Generator(device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)


class Generator(torch._C.Generator, metaclass=GeneratorType):
    """`torch.Generator`, whose own constructor refuses the GPU."""


def compile_nothing(model: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`torch.compile` would find the tensors on the CPU, where it cannot launch Triton's kernels."""
    if model is None:
        return functools.partial(compile_nothing, **options)
    if not options.get("disable"):
        warnings.warn("wavejit does not support torch.compile, so this runs uncompiled", stacklevel=2)
    return model


def set_saved_tensors_hooks(
    hooks: Any, pack_hook: Callable[..., Any], unpack_hook: Callable[..., Any]
) -> None:
    hooks.pack_hook, hooks.unpack_hook = mode.in_mode(pack_hook), mode.in_mode(unpack_hook)


def storage_data_ptr(storage: torch.UntypedStorage) -> int:
    """Agrees with a tensor's `data_ptr`."""
    block = storages.known_block(storage)
    if block and block.is_on_gpu and storage.nbytes() and mode.is_on():
        return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).data_ptr()
    return storages.host_address(storage)


def resize_storage(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
    torch._C.StorageBase.resize_(storage, size)
    if block := storages.known_block(storage):
        block.notice_move(storage)
    return storage


def saved_location(storage: Any) -> str | None:
    block = storages.known_block(storage)
    return str(devices.GPU) if block and block.is_on_gpu else None


def restore_location(storage: Any, location: str) -> Any:
    if not (location.startswith("cuda") and devices.is_gpu(location)):
        return None
    storages.attach(storage, is_on_gpu=True, size=storage.nbytes())
    return storage
