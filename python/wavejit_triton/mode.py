"""Sees every call of PyTorch's, runs it on the CPU, and notes where its results are meant to be.

A result is where the call's `device` says, and otherwise on the GPU if any input is. `methods` has the
functions that need more than that. PyTorch turns a mode off while it runs, so in here tensors are plain.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from . import autocast, devices, methods, storages, unwritten

# These take a device, but put nothing on it.
DEVICE_PARSERS = {torch.device, torch._C._nn._parse_to}
# These may give back the very memory that they are given.
CONVERTERS = {torch.as_tensor, torch.asarray}
# Only a GPU's versions of these take `out_dtype`.
PRODUCTS = {torch.mm, torch.bmm, torch.addmm, torch.baddbmm}
BACKWARD_PASSES = {torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad}

# The commonest questions, whose answers do not depend on the device.
QUESTIONS = {
    *(getattr(torch.Tensor, name).__get__ for name in ("dtype", "ndim", "requires_grad", "shape")),
    *(getattr(torch.Tensor, name) for name in ("dim", "element_size", "is_contiguous", "numel")),
    *(getattr(torch.Tensor, name) for name in ("size", "stride")),
}


class GpuMode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        if func in QUESTIONS:
            return func(*args, **kwargs)
        if method := methods.REPLACEMENTS.get(func):
            return method(*args, **kwargs)
        if func in DEVICE_PARSERS:
            # A bare number means the accelerator, which this build of PyTorch lacks.
            if args and type(args[0]) is int:
                args = (f"cuda:{args[0]}", *args[1:])
            return func(*args, **kwargs)
        return _call(func, args, dict(kwargs))


def _call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    inputs = storages.tensors_in((*args, *kwargs.values()))
    is_on_gpu = any([storages.block_of(tensor).is_on_gpu for tensor in inputs])

    device = _device_asked(function, kwargs)
    if device is not None:
        is_on_gpu = devices.is_gpu(device)
        kwargs["device"] = devices.CPU if is_on_gpu else device
    is_pinned = kwargs.pop("pin_memory", False)

    strangers = storages.strangers
    before, strangers.are_on_gpu = strangers.are_on_gpu, is_on_gpu
    try:
        result = _call_on_gpu(function, args, kwargs) if is_on_gpu else function(*args, **kwargs)
    finally:
        strangers.are_on_gpu = before

    if function is torch.autograd.grad:
        return _gradients_beside(args[1], result)

    if function in CONVERTERS and device is not None:
        source = args[0] if args else kwargs.get("data", kwargs.get("obj"))
        if not isinstance(source, torch.Tensor):
            storages.place(result, is_on_gpu=False)
        result = methods.placed(result, is_on_gpu)

    for tensor in storages.tensors_in((result,)):
        block = storages.place(tensor, is_on_gpu)
        if is_pinned:
            block.is_pinned = True
        if block.address:
            # It may have been resized, by `resize_` or as an `out`.
            block.notice_move(tensor.untyped_storage())

    if unwritten.IS_CHECKING:
        unwritten.follow(function, args, kwargs, result)
    return result


def _device_asked(function: Any, kwargs: dict[str, Any]) -> Any:
    device = kwargs.get("device")
    if devices.is_name(device):
        return device

    # The mode of `torch.set_default_device` and `with torch.device(...)` runs after this one.
    default = torch.utils._device.CURRENT_DEVICE
    if default is not None and function in torch.utils._device._device_constructors():
        return default
    return None


def _call_on_gpu(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    if "out_dtype" in kwargs and function in PRODUCTS:
        wide = kwargs.pop("out_dtype")
        args = [operand.to(wide) for operand in args]
    elif torch.is_autocast_enabled("cuda") and function not in BACKWARD_PASSES:
        return autocast.call(function, args, kwargs)
    return function(*args, **kwargs)


def _gradients_beside(inputs: Sequence[object], gradients: Sequence[Any]) -> tuple[Any, ...]:
    """Each gradient belongs where its input is."""
    placed = []
    for source, gradient in zip(inputs, gradients, strict=True):
        if isinstance(source, torch.Tensor) and gradient is not None:
            gradient = methods.placed(gradient, methods.is_on_gpu(source))
        placed.append(gradient)
    return tuple(placed)


def in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that leads to the program's own code, from a place where the mode is off."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if is_on():
            return function(*args, **kwargs)
        with GpuMode():
            return function(*args, **kwargs)

    return wrapper


def is_on() -> bool:
    return any(isinstance(mode, GpuMode) for mode in _get_current_function_mode_stack())
