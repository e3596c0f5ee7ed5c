"""Runs GPU kernels on a CPU, fast and with every access checked.

    kernel = wavejit.load("saxpy.hsaco").kernel("saxpy")
    kernel.launch(x, y, out, 2.5, len(x), grid=len(x))

Arrays are used in place. A kernel that goes wrong raises `Fault`. `Kernel.check` also looks for data races
and reads of unwritten memory, and `Kernel.bench` times a launch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import VERSION as __version__

if TYPE_CHECKING:
    from ._api import Device, Kernel, Module, Timing, load, load_bytes
    from ._arguments import Group, Parameter, Unwritten
    from ._reports import Error, Fault, Finding, Frame, Location, Origin

__all__ = [
    "Device",
    "Error",
    "Fault",
    "Finding",
    "Frame",
    "Group",
    "Kernel",
    "Location",
    "Module",
    "Origin",
    "Parameter",
    "Timing",
    "Unwritten",
    "__version__",
    "load",
    "load_bytes",
]


if not TYPE_CHECKING:
    # The command imports this package too, and should not wait for NumPy.
    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in ("._reports", "._arguments", "._api"):
                if found := getattr(import_module(module, __name__), name, None):
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
