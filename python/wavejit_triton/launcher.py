"""Packs a Triton kernel's arguments, lends their storages to the device, and launches it."""

from __future__ import annotations

import ctypes
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import triton
from triton.backends.driver import decompose_descriptor, expand_signature
from triton.runtime import _allocation
from triton.runtime.jit import TensorWrapper

from . import library, report, storages, unwritten

# `Request` of the library: the function, the grid, a block's threads and shared bytes, and `is_cooperative`.
REQUEST_FORMAT = "Q3IIII"
POINTER_FORMAT = "Q"


@dataclass(frozen=True)
class Scalar:
    format: str
    convert: Callable[[Any], int | float]


def _integer(format: str) -> Scalar:
    """As in Triton's own launcher, a value that is too wide loses its upper bits."""
    mask = (1 << 8 * struct.calcsize(format)) - 1
    return Scalar(format, lambda value: operator.index(value) & mask)


def _float32(value: Any) -> float:
    return ctypes.c_float(value).value


def _bfloat16_bits(value: Any) -> int:
    return int.from_bytes(struct.pack("<f", _float32(value))[2:], "little")


INTEGER_FORMATS = {1: "B", 8: "B", 16: "H", 32: "I", 64: "Q"}
SCALARS = {
    **{f"{sign}{bits}": _integer(format) for bits, format in INTEGER_FORMATS.items() for sign in "iu"},
    "fp16": Scalar("e", float),
    "bf16": Scalar("H", _bfloat16_bits),
    "fp32": Scalar("f", _float32),
    "f32": Scalar("f", _float32),
    "fp64": Scalar("d", float),
}

Selector = Callable[[Sequence[Any]], Any]


@dataclass(frozen=True)
class Parameter:
    """One parameter of the machine code."""

    name: str
    # Finds its value among the launch's arguments.
    select: Selector
    # None for a pointer.
    scalar: Scalar | None


def _parameters(name: str, kind: Any, select: Selector) -> Iterator[Parameter]:
    """What one parameter of the Python kernel becomes."""

    def item(index: int, unpack: Callable[[Any], Any] = lambda value: value) -> Selector:
        return lambda args: unpack(select(args))[index]

    if isinstance(kind, tuple):
        for index, inner in enumerate(kind):
            yield from _parameters(f"{name}[{index}]", inner, item(index))
    elif kind.startswith("tensordesc"):
        for index, inner in enumerate(expand_signature([kind], None, "tensordesc")):
            yield from _parameters(name, inner, item(index, decompose_descriptor))
    elif kind.startswith("*"):
        yield Parameter(name, select, None)
    elif kind != "constexpr":
        yield Parameter(name, select, SCALARS[kind])


class Launcher:
    """What Triton expects as a driver's `launcher_cls`."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.metadata = metadata
        self.launch = library.get().launch
        self.seen: set[str] = set()
        # A kernel that was compiled from Triton's IR has no Python function.
        self.file = source.fn.fn.__code__.co_filename if hasattr(source, "fn") else None

        self.parameters: list[Parameter] = []
        for index, (name, kind) in enumerate(source.signature.items()):
            self.parameters += _parameters(str(name), kind, operator.itemgetter(index))
        # Triton adds these to every kernel.
        self.parameters.append(Parameter("global scratch", operator.itemgetter(-2), None))
        self.parameters.append(Parameter("profile scratch", operator.itemgetter(-1), None))

        # Both `struct` and the kernel align each value to its size.
        formats = [each.scalar.format if each.scalar else POINTER_FORMAT for each in self.parameters]
        self.request = struct.Struct(REQUEST_FORMAT + "".join(formats))

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: int,
        kernel_metadata: tuple[int, int, int],
        launch_metadata: object,
        enter_hook: Callable[[object], None] | None,
        exit_hook: Callable[[object], None] | None,
        *args: Any,
    ) -> None:
        __tracebackhide__ = True
        if enter_hook is not None:
            enter_hook(launch_metadata)

        if min(x, y, z) < 0:
            raise ValueError(f"kernel `{self.metadata.name}` cannot have the grid {(x, y, z)}")
        if x and y and z:
            args = (*args, *self._scratch(x * y * z, stream))
            warps, _, shared_bytes = kernel_metadata
            threads = warps * self.metadata.warp_size
            shape = (x, y, z, threads, shared_bytes, self.metadata.launch_cooperative_grid)

            reply = self.launch(self.request.pack(function, *shape, *self._values(args)))
            if reply is not None:
                self._report(reply, args, f"launch kernel `{self.metadata.name}` on the grid {(x, y, z)}")

        if exit_hook is not None:
            exit_hook(launch_metadata)

    def _scratch(self, programs: int, stream: int) -> tuple[object, object]:
        metadata = self.metadata
        scratch = profile = None
        if size := programs * metadata.global_scratch_size:
            scratch = _allocation._allocator.get()(size, metadata.global_scratch_align, stream)
        if size := programs * metadata.profile_scratch_size:
            allocate = triton.runtime.driver.active.allocate_default_profile_scratch
            if _allocation.has_profile_allocator():
                allocate = _allocation._profile_allocator.get()
            profile = allocate(size, metadata.profile_scratch_align, stream)
        return scratch, profile

    def _values(self, args: Sequence[Any]) -> list[int | float]:
        values: list[int | float] = []
        blocks: list[storages.Block] = []
        for parameter in self.parameters:
            value = parameter.select(args)
            if parameter.scalar:
                values.append(parameter.scalar.convert(value))
            else:
                values.append(0 if value is None else _address(value, blocks))

        if unwritten.IS_CHECKING:
            unwritten.catch_up(blocks)
        return values

    def _report(self, reply: bytes, args: Sequence[Any], action: str) -> None:
        __tracebackhide__ = True
        findings = library.get().read_reply(reply, action)["findings"]
        arguments = [report.Argument(each.name, _unwrapped(each.select(args))) for each in self.parameters]
        with torch._C.DisableTorchFunction():
            report.deliver(findings, arguments, self.seen, self.file)


def _unwrapped(value: Any) -> Any:
    return value.base if isinstance(value, TensorWrapper) else value


def _address(pointer: Any, blocks: list[storages.Block]) -> int:
    """The device address of a pointer argument. If it is a tensor, its block joins `blocks`."""
    pointer = _unwrapped(pointer)
    if not isinstance(pointer, torch.Tensor):
        return pointer if isinstance(pointer, int) else int(pointer.data_ptr())

    with torch._C.DisableTorchFunction():
        block = storages.block_of(pointer)
        blocks.append(block)
        return storages.device_address(pointer, block)
