"""Reads a DLPack export. NumPy could, but it refuses bfloat16 and the 8-bit floats."""

import ctypes
from dataclasses import dataclass
from typing import Any

# The device types whose memory is the host's: the CPU, and CUDA's and ROCm's pinned memory.
_HOST_DEVICES = (1, 3, 11)
_READ_ONLY_FLAG = 1
_MAJOR_VERSION = 1

# NumPy's letter for each type code. bfloat16 has none, so it gets one of our own.
_KINDS = {0: "i", 1: "u", 2: "f", 4: "B", 5: "c", 6: "b"}


class _Tensor(ctypes.Structure):
    """`DLTensor`, with its device and type written out."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class _Versioned(ctypes.Structure):
    """`DLManagedTensorVersioned`. The older `DLManagedTensor` starts with its tensor."""

    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    ]


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Export:
    """An array's memory, as its owner describes it."""

    owner: object
    """Keeps the memory in place."""
    address: int
    count: int
    kind: str
    """As `numpy.dtype.kind`, with `B` for bfloat16 and `V` for whatever is only bytes to us."""
    item_size: int
    is_contiguous: bool
    is_read_only: bool


def export(array: Any) -> Export:
    """The capsule is never consumed, so it gives the memory back when it is dropped."""
    if array.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise ValueError("is not in the CPU's memory")
    try:
        capsule = array.__dlpack__(max_version=(_MAJOR_VERSION, 0), copy=False)
    except TypeError:
        # This is how the standard tells an exporter from before version 1.
        capsule = array.__dlpack__()

    name = _capsule_name(capsule)
    if name == b"dltensor_versioned":
        managed = _Versioned.from_address(_capsule_pointer(capsule, name))
        if managed.major != _MAJOR_VERSION:
            raise ValueError(f"uses version {managed.major} of DLPack, not {_MAJOR_VERSION}")
        tensor, is_read_only = managed.tensor, bool(managed.flags & _READ_ONLY_FLAG)
    else:
        tensor, is_read_only = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor")), False

    item_bits = tensor.bits * tensor.lanes
    if item_bits % 8:
        raise TypeError(f"has elements of {item_bits} bits; view it as bytes")

    count, is_contiguous = 1, True
    for dimension in reversed(range(tensor.ndim)):
        if tensor.strides and tensor.shape[dimension] > 1 and tensor.strides[dimension] != count:
            is_contiguous = False
        count *= tensor.shape[dimension]

    return Export(
        owner=capsule,
        address=(tensor.data or 0) + tensor.byte_offset,
        count=count,
        kind=_KINDS.get(tensor.code, "V") if tensor.lanes == 1 else "V",
        item_size=item_bits // 8,
        is_contiguous=is_contiguous or count == 0,
        is_read_only=is_read_only,
    )
