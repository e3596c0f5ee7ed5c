"""The methods and properties of a tensor that tell where it is, or move it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from . import devices, storages, unwritten

Function = TypeVar("Function", bound=Callable[..., Any])

# By the function of PyTorch's that each replaces.
REPLACEMENTS: dict[object, Callable[..., Any]] = {}


def replaces(name: str) -> Callable[[Function], Function]:
    def register(replacement: Function) -> Function:
        original = getattr(Tensor, name)
        REPLACEMENTS[original if callable(original) else original.__get__] = replacement
        return replacement

    return register


@replaces("is_cuda")
def is_on_gpu(tensor: Tensor) -> bool:
    return storages.block_of(tensor).is_on_gpu


@replaces("is_cpu")
def _is_cpu(tensor: Tensor) -> bool:
    return tensor.is_cpu and not is_on_gpu(tensor)


@replaces("device")
def _device(tensor: Tensor) -> torch.device:
    return devices.GPU if is_on_gpu(tensor) else tensor.device


@replaces("get_device")
def _get_device(tensor: Tensor) -> int:
    return 0 if is_on_gpu(tensor) else tensor.get_device()


def placed(tensor: Tensor, on_gpu: bool) -> Tensor:
    """The tensor, or a copy if its memory is known to be in the other place."""
    if storages.place(tensor, on_gpu).is_on_gpu != on_gpu:
        tensor = tensor.clone()
        storages.place(tensor, on_gpu)
    return tensor


def moved(source: Tensor, converted: Tensor, to_gpu: bool) -> Tensor:
    """Finishes a move. `converted` is what PyTorch has made of `source` on the CPU, and may be `source`."""
    was_on_gpu = is_on_gpu(source)
    converted = placed(converted, to_gpu)

    if was_on_gpu and not to_gpu and converted.grad_fn:
        converted.grad_fn.register_prehook(_return_to_gpu)
    if unwritten.IS_CHECKING and was_on_gpu != to_gpu:
        unwritten.follow_transfer(source, converted)
    return converted


def _return_to_gpu(gradients: object) -> None:
    """A backward pass that began on the host has come to a tensor that was on the GPU."""
    storages.strangers.are_on_gpu = True


@replaces("to")
def _to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    to_gpu = is_on_gpu(tensor)
    target = args[0] if args else kwargs.get("device", kwargs.get("tensor"))

    if isinstance(target, Tensor):
        to_gpu = is_on_gpu(target)
    elif target is not None and devices.is_name(target):
        to_gpu = devices.is_gpu(target)
        if to_gpu and args:
            args = (devices.CPU, *args[1:])
        elif to_gpu:
            kwargs["device"] = devices.CPU
    return moved(tensor, tensor.to(*args, **kwargs), to_gpu)


@replaces("cuda")
def _cuda(tensor: Tensor, device: devices.Name = None, non_blocking: bool = False, **layout: Any) -> Tensor:
    devices.require_gpu(device)
    return _to(tensor, devices.GPU, **layout)


@replaces("cpu")
def _cpu(tensor: Tensor, **layout: Any) -> Tensor:
    return _to(tensor, devices.CPU, **layout)


@replaces("type_as")
def _type_as(tensor: Tensor, other: Tensor) -> Tensor:
    return _to(tensor, other)


@replaces("type")
def _type(tensor: Tensor, dtype: Any = None, non_blocking: bool = False, **kwargs: Any) -> Tensor | str:
    if dtype is None:
        return tensor.type().replace("torch.", "torch.cuda.") if is_on_gpu(tensor) else tensor.type()
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype)

    # A class such as `torch.cuda.FloatTensor`, or its name, gives the place too.
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return moved(tensor, tensor.type(name.replace(".cuda.", "."), **kwargs), ".cuda." in name)


@replaces("numpy")
def _numpy(tensor: Tensor, *, force: bool = False) -> Any:
    if is_on_gpu(tensor):
        return tensor.clone().numpy(force=force)
    if unwritten.IS_CHECKING:
        unwritten.follow(Tensor.numpy, (tensor,), {}, None)
    return tensor.numpy(force=force)


@replaces("pin_memory")
def _pin_memory(tensor: Tensor, device: devices.Name = None) -> Tensor:
    if _is_pinned(tensor):
        return tensor
    pinned = tensor.clone()
    storages.place(pinned, is_on_gpu=False).is_pinned = True
    return pinned


@replaces("is_pinned")
def _is_pinned(tensor: Tensor, device: devices.Name = None) -> bool:
    return storages.block_of(tensor).is_pinned


@replaces("grad")
def _grad(tensor: Tensor) -> Tensor | None:
    gradient, belongs_on_gpu = tensor.grad, is_on_gpu(tensor)
    # To autograd `.cuda()` is a mere copy, whose gradient it may hand on as it is.
    if gradient is not None and storages.place(gradient, belongs_on_gpu).is_on_gpu != belongs_on_gpu:
        gradient = tensor.grad = placed(gradient, belongs_on_gpu)
    return gradient


@replaces("data_ptr")
def _data_ptr(tensor: Tensor) -> int:
    """The program may put the address in a table, so from now on any kernel can reach the storage."""
    host = tensor.data_ptr()
    if not host:
        return 0

    block = storages.block_of(tensor)
    address = storages.device_address(tensor, block)

    # Between here and the program is the mode's frame.
    caller = sys._getframe(2)
    place = f"{caller.f_code.co_filename}:{caller.f_lineno}"
    block.expose(
        f"a {tensor.dtype} tensor of shape {tuple(tensor.shape)}, whose address was taken at {place}"
    )
    if block.is_watched:
        unwritten.exposed.add(block)

    return address if block.is_on_gpu and not _is_interpreting() else host


def _is_interpreting() -> bool:
    """Triton's own interpreter follows addresses on the host."""
    triton = sys.modules.get("triton")
    return triton is not None and bool(triton.knobs.runtime.interpret)
