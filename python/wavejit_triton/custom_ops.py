"""Lets the operators that a program defines with `torch.library` see the GPU.

PyTorch calls their functions with the mode off, and finds every tensor on the CPU. So one function is
registered for the CPU, which chooses between the program's own for the CPU and for the GPU.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import mode, storages

DEVICE_KEYS = ("CPU", "CUDA")
ANY_DEVICE_KEYS = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd")

_register = torch.library.Library.impl

# By operator: the function that serves a device which has none of its own.
_general: dict[str, Callable[..., Any]] = {}


class Chooser:
    """The functions of one operator, by dispatch key."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.functions: dict[str, Callable[..., Any]] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors = storages.tensors_in((*args, *kwargs.values()))
        key = "CUDA" if any(tensor.is_cuda for tensor in tensors) else "CPU"
        function = self.functions.get(key) or _general.get(self.name)
        if function is None:
            raise NotImplementedError(f"the operator {self.name} has no implementation for {key}")
        return function(*args, **kwargs)


def register(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
    """`Library.impl`."""
    key = dispatch_key or library.dispatch_key
    is_pytorchs = library.ns in ("aten", "prims") or fn is torch.library.fallthrough_kernel
    if is_pytorchs or key not in (*DEVICE_KEYS, *ANY_DEVICE_KEYS):
        _register(library, op_name, fn, dispatch_key, **options)
        return

    name = op_name if isinstance(op_name, str) else op_name.name()
    name = f"{library.ns}::{name.rpartition('::')[2]}"
    if key in ANY_DEVICE_KEYS:
        _general[name] = fn
        _register(library, op_name, mode.in_mode(fn), dispatch_key, **options)
        return

    # A chooser is kept with its library, since destroying that ends the registration.
    choosers = vars(library).setdefault("_wavejit_choosers", {})
    if name not in choosers:
        choosers[name] = Chooser(name)
        _register(library, op_name, mode.in_mode(choosers[name]), "CPU", **options)
    choosers[name].functions[key] = fn


def install() -> None:
    torch.library.Library.impl = register  # type: ignore[method-assign, assignment]
