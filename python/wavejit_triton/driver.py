"""Makes wavejit Triton's driver. Triton's own backend for AMD still compiles the kernels.

That backend's driver would build a C module on first use, and can neither lend a tensor nor raise a fault.
"""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton.backends.amd.driver import HIPDriver
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from . import library
from .findings import Reported

REGISTER_BYTES = 4
# Memory is not modelled, so this only keeps estimates of bandwidth finite.
MEMORY_CLOCK_KHZ = 1_000_000


class Utilities:
    """What Triton expects as a driver's `utils`."""

    def get_device_properties(self, device: int) -> dict[str, Any]:
        gpu = library.get().gpu
        return {
            "arch": gpu.name,
            "warpSize": gpu.wave_size,
            "max_shared_mem": gpu.shared_bytes,
            "max_num_regs": gpu.multiprocessor_registers,
            "max_threads_per_sm": gpu.multiprocessor_threads,
            "multiprocessor_count": gpu.multiprocessors,
            "sm_clock_rate": gpu.clock_khz,
            "mem_clock_rate": MEMORY_CLOCK_KHZ,
            "mem_bus_width": gpu.memory_bus_bits,
            "cooperativeLaunch": 1,
        }

    def load_binary(self, name: str, code_object: bytes, shared: int, device: int) -> tuple[int, ...]:
        kernel = library.get().load_kernel(name, code_object)
        spills = kernel.private_bytes // REGISTER_BYTES
        return kernel.module, kernel.function, kernel.vector_registers, spills, kernel.max_threads

    def unload_module(self, module: int) -> None:
        if not sys.is_finalizing():
            library.get().c.hipModuleUnload(module)


class Driver(HIPDriver):
    def __init__(self) -> None:
        # This imports PyTorch, which a program that only compiles need not have.
        from .launcher import Launcher

        super(HIPDriver, self).__init__()
        self.utils = Utilities()
        self.launcher_cls = Launcher
        # A launch ends before it returns, so its stream does not matter.
        self.get_current_stream = lambda device=None: 0

    def get_benchmarker(self) -> Callable[..., Any]:
        return time_once

    def get_empty_cache_for_benchmark(self) -> Any:
        import torch

        return torch.empty(0, device="cuda")


def time_once(call: Callable[[], object], quantiles: Sequence[float] | None = None, **options: Any) -> Any:
    """In milliseconds."""
    start = time.perf_counter()
    call()
    elapsed = (time.perf_counter() - start) * 1000
    return [elapsed for _ in quantiles] if quantiles else elapsed


def try_once(call: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    """Runs a candidate of the autotuner, so that its faults show.

    A CPU's times say nothing of a GPU's, and would make a test's results vary. So all candidates tie, and the
    first that fits the GPU wins.
    """
    __tracebackhide__ = True
    call()
    return [1.0 for _ in quantiles]


def _adapt_autotuner() -> None:
    initialize = Autotuner.__init__

    @functools.wraps(initialize)
    def adapted(tuner: Any, *args: Any, **kwargs: Any) -> None:
        initialize(tuner, *args, **kwargs)
        # A real GPU may share Triton's cache, and must not inherit these choices.
        tuner.cache_results = False
        if kwargs.get("do_bench") is None:
            tuner._do_bench = try_once

    Autotuner.__init__ = adapted


def _adapt_binder() -> None:
    """Triton asks each argument for its address, only to see how it is aligned.

    Through `GpuMode` that would be slow, and would count as giving the address away.
    """
    create_binder = JITFunction.create_binder

    @functools.wraps(create_binder)
    def adapted(function: Any) -> tuple[Any, ...]:
        from torch._C import DisableTorchFunction

        *caches, bind = create_binder(function)

        def bind_plainly(*args: Any, **kwargs: Any) -> Any:
            with DisableTorchFunction():
                return bind(*args, **kwargs)

        return (*caches, bind_plainly)

    JITFunction.create_binder = adapted


def _shorten_tracebacks() -> None:
    """Makes pytest show a fault at the program's own launch, without Triton's source in between."""

    def is_fault(caught: Any) -> bool:
        return caught is not None and isinstance(caught.value, Reported)

    for owner in (JITFunction, Autotuner):
        vars(sys.modules[owner.__module__])["__tracebackhide__"] = is_fault


@functools.cache
def install() -> None:
    # The attribute `triton.runtime.driver` is an object that hides this module.
    sys.modules["triton.runtime.driver"]._create_driver = Driver  # type: ignore[attr-defined]
    triton.runtime.driver._default = triton.runtime.driver._active = None
    _adapt_autotuner()
    _adapt_binder()
    _shorten_tracebacks()
