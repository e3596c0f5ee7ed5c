"""Checks Python's values against a kernel's parameters, and makes them its arguments."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _arrays, _native


@dataclass(frozen=True)
class Parameter:
    """One explicit parameter of a kernel."""

    name: str | None
    size: int
    """Its bytes in the argument block."""
    is_pointer: bool
    element_type: str | None
    """The type of the number, or of the buffer's elements, such as `f32`. HIP and Triton state none."""


@dataclass(frozen=True)
class Group:
    """This many bytes of group memory, for an OpenCL `__local` pointer."""

    bytes: int


@dataclass(frozen=True)
class Unwritten:
    """An array that `Kernel.check` takes as never written, such as one from `numpy.empty`."""

    array: Any


def convert(
    device: _native.Device, parameters: tuple[Parameter, ...], values: tuple[object, ...]
) -> list[_native.Argument]:
    if len(values) != len(parameters):
        raise TypeError(f"the kernel takes {len(parameters)} arguments, not {len(values)}")

    # An array that is passed twice must be one buffer, or a check would miss races between the two.
    lent: dict[tuple[int, int, bool], _native.Argument] = {}
    arguments = []
    for position, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
        try:
            if isinstance(value, Group):
                arguments.append(_native.Argument.group(value.bytes))
            elif parameter.is_pointer:
                arguments.append(_pointer(device, parameter, value, lent))
            else:
                arguments.append(_native.Argument.by_value(_bytes(parameter, value)))
        except (TypeError, ValueError, BufferError) as error:
            name = f" (`{parameter.name}`)" if parameter.name else ""
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"argument {position}{name} {error}") from None
    return arguments


def _pointer(
    device: _native.Device,
    parameter: Parameter,
    value: object,
    lent: dict[tuple[int, int, bool], _native.Argument],
) -> _native.Argument:
    if value is None:
        return _native.Argument.null()

    is_unwritten = isinstance(value, Unwritten)
    array = _arrays.export(value.array if isinstance(value, Unwritten) else value)
    given = _arrays.element_type(array.kind, array.item_size)
    if not _suits(parameter.element_type, given):
        raise TypeError(f"must have elements of type {parameter.element_type}, not {given}")

    size = array.count * array.item_size
    key = (array.address, size, array.is_read_only)
    if key not in lent:
        lent[key] = _native.Argument.array(
            device, array.owner, array.address, size, array.is_read_only, is_unwritten
        )
    return lent[key]


def _suits(wanted: str | None, given: str | None) -> bool:
    """Records have no type to compare, and a pointer to bytes takes anything. Signs do not count."""
    if wanted is None or given is None or wanted in ("i8", "u8"):
        return True
    return wanted.replace("u", "i") == given.replace("u", "i")


def _bytes(parameter: Parameter, value: object) -> bytes:
    if isinstance(value, bytes):
        return value

    wanted = parameter.element_type
    if isinstance(value, (np.generic, np.ndarray)) and (wanted is None or value.ndim > 0):
        if value.dtype.hasobject or not value.dtype.isnative or value.nbytes != parameter.size:
            raise TypeError(f"takes {parameter.size} bytes by value, not {value.size} of type {value.dtype}")
        return value.tobytes()

    if not isinstance(value, (int, float, np.integer, np.floating, np.bool_)):
        raise TypeError(f"takes {parameter.size} bytes by value, not a {type(value).__name__}")
    if wanted is None:
        raise TypeError(
            f"has {parameter.size} bytes and no stated type; say which, as in `numpy.int32({value})`"
        )
    return _number(wanted, value.item() if isinstance(value, np.generic) else value)


def _number(wanted: str, value: float) -> bytes:
    """Floats are rounded, but no value may overflow or lose its fraction."""
    if wanted == "bf16":
        raise TypeError("is a bf16; pass its two bytes")

    kind, size = wanted[0], int(wanted[1:]) // 8
    if kind != "f" and not isinstance(value, int):
        raise TypeError(f"must be an integer of type {wanted}, not {value!r}")
    try:
        if kind != "f":
            return int(value).to_bytes(size, "little", signed=kind == "i")
        with np.errstate(over="raise"):
            return np.array(value, f"f{size}").tobytes()
    except (OverflowError, FloatingPointError):
        raise ValueError(f"has type {wanted}, which cannot hold {value!r}") from None
