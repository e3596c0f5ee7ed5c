"""Reads the many ways to name a device."""

from __future__ import annotations

from typing import TypeAlias

import torch

# None stands for the current GPU.
Name: TypeAlias = "str | int | torch.device | None"

CPU = torch.device("cpu")
GPU = torch.device("cuda", 0)


def is_name(value: object) -> bool:
    return isinstance(value, (str, torch.device)) or type(value) is int


def is_gpu(name: str | int | torch.device) -> bool:
    """Whether it is the GPU. One that is not there is an error."""
    device = torch.device("cuda", name) if isinstance(name, int) else torch.device(name)
    if device.type == "cuda" and device.index:
        raise RuntimeError(f"invalid device ordinal: there is no {device}, since wavejit has one GPU")
    return device.type == "cuda"


def require_gpu(name: Name) -> None:
    """As in `torch.cuda`, None and a negative number stand for the current GPU."""
    if name is None or (isinstance(name, int) and name < 0):
        return
    if not is_gpu(name):
        raise ValueError(f"Expected a cuda device, but got: {name}")
