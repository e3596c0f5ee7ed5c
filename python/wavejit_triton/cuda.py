"""Answers the questions of `torch.cuda` and `torch.accelerator` for wavejit's one GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NoReturn

import torch

from . import devices, library, streams
from .storages import usage


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    gcnArchName: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    regs_per_multiprocessor: int
    shared_memory_per_block: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    warp_size: int
    L2_cache_size: int
    is_integrated: int = 0
    is_multi_gpu_board: int = 0


def get_device_properties(device: devices.Name = None) -> DeviceProperties:
    devices.require_gpu(device)
    gpu = library.get().gpu
    return DeviceProperties(
        name=gpu.product,
        gcnArchName=gpu.name,
        major=gpu.major,
        minor=gpu.minor,
        total_memory=gpu.memory_bytes,
        multi_processor_count=gpu.multiprocessors,
        max_threads_per_multi_processor=gpu.multiprocessor_threads,
        regs_per_multiprocessor=gpu.multiprocessor_registers,
        shared_memory_per_block=gpu.shared_bytes,
        shared_memory_per_block_optin=gpu.shared_bytes,
        shared_memory_per_multiprocessor=gpu.shared_bytes,
        warp_size=gpu.wave_size,
        L2_cache_size=gpu.l2_bytes,
    )


def get_device_capability(device: devices.Name = None) -> tuple[int, int]:
    properties = get_device_properties(device)
    return properties.major, properties.minor


def mem_get_info(device: devices.Name = None) -> tuple[int, int]:
    total = get_device_properties(device).total_memory
    return max(total - usage.current, 0), total


def reset_peak_memory_stats(device: devices.Name = None) -> None:
    usage.peak = usage.current


def memory_stats(device: devices.Name = None) -> dict[str, int]:
    """`memory_allocated` and its kin read this. Nothing is reserved beyond what is allocated."""
    return {
        f"{kind}_bytes.all.{moment}": value
        for kind in ("active", "allocated", "requested", "reserved")
        for moment, value in (("current", usage.current), ("peak", usage.peak))
    }


class DeviceContext(contextlib.nullcontext[None]):
    """Selects the GPU, which is always selected."""

    def __init__(self, device: devices.Name) -> None:
        super().__init__()
        devices.require_gpu(device)
        self.idx = 0


def manual_seed(seed: int) -> None:
    """The GPU's random numbers come from the CPU's generator."""
    torch.default_generator.manual_seed(int(seed))


class Graph:
    def __init__(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("wavejit does not support PyTorch's CUDA graphs")


def _only_checks_device(device: devices.Name = None) -> None:
    devices.require_gpu(device)


# What `torch.cuda` and `torch.accelerator` both have.
SHARED: dict[str, Any] = {
    "is_available": lambda: True,
    "device_count": lambda: 1,
    "synchronize": _only_checks_device,
    "current_stream": streams.current_stream,
    "set_stream": streams.set_stream,
    "empty_cache": lambda: None,
    "memory_stats": memory_stats,
    "reset_peak_memory_stats": reset_peak_memory_stats,
}

ACCELERATOR: dict[str, Any] = {
    **SHARED,
    "current_accelerator": lambda check_available=False: torch.device("cuda"),
    "current_device_index": lambda: 0,
    "set_device_index": _only_checks_device,
    "device_index": DeviceContext,
}

CUDA: dict[str, Any] = {
    **SHARED,
    "init": lambda: None,
    "is_initialized": lambda: True,
    "current_device": lambda: 0,
    "set_device": _only_checks_device,
    "device": DeviceContext,
    "device_of": lambda tensor: DeviceContext(None),
    "get_device_properties": get_device_properties,
    "get_device_capability": get_device_capability,
    "get_device_name": lambda device=None: get_device_properties(device).name,
    "get_arch_list": lambda: [library.get().gpu.name],
    "is_bf16_supported": lambda including_emulation=True: True,
    "is_tf32_supported": lambda: get_device_capability() == (9, 4),
    "mem_get_info": mem_get_info,
    "reset_max_memory_allocated": reset_peak_memory_stats,
    "ipc_collect": lambda: None,
    "Stream": streams.Stream,
    "Event": streams.Event,
    "stream": streams.stream,
    "default_stream": streams.default_stream,
    "_sleep": lambda cycles: None,
    "CUDAGraph": Graph,
    "is_current_stream_capturing": lambda: False,
    "default_generators": (torch.default_generator,),
    "manual_seed": manual_seed,
    "manual_seed_all": manual_seed,
    "seed": torch.default_generator.seed,
    "seed_all": torch.default_generator.seed,
    "initial_seed": torch.default_generator.initial_seed,
    "get_rng_state": lambda device="cuda": torch.get_rng_state(),
    "set_rng_state": lambda new_state, device="cuda": torch.set_rng_state(new_state),
}


class LegacyType(type):
    """The class of `torch.cuda.FloatTensor` and its kin."""

    dtype: torch.dtype

    def __call__(cls, *args: object) -> object:
        return getattr(torch, cls.__name__)(*args).cuda()

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.is_cuda and value.dtype == cls.dtype


def _replace(replacements: dict[str, Any], modules: list[ModuleType]) -> None:
    for name, replacement in replacements.items():
        if callable(replacement) and not isinstance(replacement, type):
            replacement = _distinct(replacement, name)
        for module in modules:
            if hasattr(module, name):
                setattr(module, name, replacement)


def _distinct(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Dynamo, which every optimizer imports, refuses to load if one function has two of PyTorch's names."""

    def wrapper(*args: object, **kwargs: object) -> object:
        return function(*args, **kwargs)

    wrapper.__name__ = wrapper.__qualname__ = name
    return wrapper


def install() -> None:
    # The modules inside `torch.cuda` call each other's functions by their own names for them.
    _replace(CUDA, [torch.cuda, torch.cuda.memory, torch.cuda.random])
    _replace(ACCELERATOR, [torch.accelerator, torch.accelerator.memory])

    for element in ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"):
        name = f"{element}Tensor"
        members = {"__module__": "torch.cuda", "dtype": getattr(torch, name).dtype, "is_cuda": True}
        setattr(torch.cuda, name, LegacyType(name, (), members))

    # Markers for a profiler that is not there.
    for name in ("mark", "range_end", "range_pop", "range_push", "range_start"):
        setattr(torch.cuda.nvtx, name, lambda *args: 0)
