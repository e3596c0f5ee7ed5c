"""Devices, modules and kernels."""

import json
import statistics
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Literal, TypedDict

import numpy as np
import numpy.typing as npt

from . import _native
from ._arguments import Parameter, convert
from ._options import Options, Sizes
from ._reports import Finding, translated_errors

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Keywords(TypedDict, total=False):
    """See `Kernel.launch`."""

    grid: Sizes
    groups: Sizes
    workgroup: Sizes
    offset: Sizes
    wave_size: int
    group_bytes: int
    timeout: float
    schedule_seed: int


@dataclass(frozen=True)
class Timing:
    """What `Kernel.bench` measured, in seconds."""

    compile_s: float
    """Compiling for this launch; next to nothing if one like it has run before."""
    min_s: float
    median_s: float


class Kernel:
    """A kernel of a `Module`. Any number of threads may launch it at once."""

    def __init__(self, device: _native.Device, native: _native.Kernel) -> None:
        self._device = device
        self._native = native
        self.name = native.name()
        """Its name in its file."""
        self.gpu = native.gpu()
        """The target that its machine code was compiled for. SFIR has none."""
        self.parameters = tuple(Parameter(**fields) for fields in native.parameters())
        """Its explicit parameters, in order."""

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    def launch(self, *arguments: object, **keywords: "Unpack[Keywords]") -> None:
        """Runs the kernel and waits for it, with the GIL released. Raises `Fault` if it goes wrong.

        A pointer takes a contiguous CPU array, which is used in place, or None. A value takes a number, a
        NumPy scalar or record, or bytes; where the kernel states no type, a bare number will not do.

        Keywords, of which `grid` or `groups` is needed. Sizes are numbers, or sequences of up to three:
            grid: Work-items.
            groups: Workgroups, as HIP and Triton count; needs `workgroup`.
            workgroup: Work-items in a workgroup. By default, a size that suits the kernel.
            offset: The global id of the first work-item.
            wave_size: Lanes in a wave, for SFIR.
            group_bytes: Group memory beyond the kernel's own.
            timeout: Seconds after which it faults. By default there is no limit; Ctrl-C stops it.
            schedule_seed: Runs workgroups and waves on one thread, in an order that depends on this.
        """
        with translated_errors():
            self._prepare(arguments, keywords).run()

    def check(
        self, *arguments: object, suppress: Iterable[str] = (), **keywords: "Unpack[Keywords]"
    ) -> list[Finding]:
        """As `launch`, looking for data races and reads of `Unwritten` memory. A fault is the last finding.

        `suppress` names findings to leave out, as in `["data_race@scan.cl:12"]`.
        """
        rules = [suppress] if isinstance(suppress, str) else list(suppress)
        with translated_errors():
            found = self._prepare(arguments, keywords).check(rules)
        return [Finding(json.loads(finding["json"]), finding["report"]) for finding in found]

    def bench(self, *arguments: object, runs: int = 10, **keywords: "Unpack[Keywords]") -> Timing:
        """Times `runs` launches after a warm-up. Each one runs on what the last left in the arrays."""
        if runs < 1:
            raise ValueError("`runs` must be at least 1")

        with translated_errors():
            launch = self._prepare(arguments, keywords)
            start = time.perf_counter()
            launch.compile()
            compile_s = time.perf_counter() - start

            launch.run()
            times = [launch.run() for _ in range(runs)]
        return Timing(compile_s, min(times), statistics.median(times))

    def _prepare(self, arguments: tuple[object, ...], keywords: Keywords) -> _native.Launch:
        converted = convert(self._device, self.parameters, arguments)
        return _native.Launch(self._native, converted, Options(**keywords))


class Module:
    """A loaded file of kernels: SFIR, a code object, an offload bundle or a HIP program."""

    def __init__(self, device: _native.Device, native: _native.Module) -> None:
        self._device = device
        self._native = native

    @property
    def kernel_names(self) -> list[str]:
        """The names of its kernels."""
        return self._native.kernel_names()

    def kernel(self, name: str | None = None) -> Kernel:
        """The kernel with this symbol or name in C++. The only kernel needs no name."""
        with translated_errors():
            return Kernel(self._device, self._native.kernel(name))

    def read(self, variable: str, dtype: npt.DTypeLike) -> np.ndarray:
        """A copy of a global variable of machine code."""
        with translated_errors():
            return np.frombuffer(self._native.read_variable(variable), dtype).copy()

    def write(self, variable: str, values: np.ndarray | np.generic) -> None:
        """Replaces a global variable by as many bytes."""
        with translated_errors():
            self._native.write_variable(variable, values.tobytes())


def _print(text: str) -> None:
    sys.stdout.write(text)


class Device:
    """An engine and its threads. By default, the JIT on every core. Device `printf` goes to `sys.stdout`.

    `vector_bits` is 128, 256 or 512: by default `WAVEJIT_VECTOR_BITS`, or else the widest that there is.
    `gpu` names the GPU whose machine code is loaded, such as "gfx942": by default the best in each file.
    """

    def __init__(
        self,
        engine: Literal["jit", "interp"] = "jit",
        threads: int | None = None,
        vector_bits: int | None = None,
        gpu: str | None = None,
    ) -> None:
        if engine not in ("jit", "interp"):
            raise ValueError(f"the engine must be 'jit' or 'interp', not {engine!r}")
        with translated_errors():
            self._native = _native.Device(engine == "interp", threads, vector_bits, gpu, _print)

    @property
    def threads(self) -> int:
        """The most threads that one launch uses."""
        return self._native.threads()

    @property
    def vector_bits(self) -> int | None:
        """The width of the vectors that its kernels are compiled for. The interpreter has none."""
        return self._native.vector_bits()

    def load(self, path: str | PathLike[str]) -> Module:
        """Reads a file of kernels."""
        with translated_errors():
            return Module(self._native, self._native.load(path))

    def load_bytes(self, contents: bytes | str, name: str = "<memory>") -> Module:
        """Reads kernels from memory. Messages call them `name`."""
        contents = contents.encode() if isinstance(contents, str) else bytes(contents)
        with translated_errors():
            return Module(self._native, self._native.load_bytes(name, contents))


@cache
def _default_device() -> Device:
    return Device()


def load(path: str | PathLike[str]) -> Module:
    """Reads a file of kernels onto the default device."""
    return _default_device().load(path)


def load_bytes(contents: bytes | str, name: str = "<memory>") -> Module:
    """Reads kernels from memory onto the default device. Messages call them `name`."""
    return _default_device().load_bytes(contents, name)
