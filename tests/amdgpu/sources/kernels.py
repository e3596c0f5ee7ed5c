"""Triton programs. `python kernels.py DIRECTORY` compiles each, with and without buffer instructions."""

import os
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor) -> None:
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    inside = at < n
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, columns: tl.tensor) -> None:
    inside = tl.arange(0, 512) < columns
    at = tl.program_id(0) * columns + tl.arange(0, 512)
    row = tl.load(x + at, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, powers / tl.sum(powers, axis=0), mask=inside)


@triton.jit
def normalise(x: tl.tensor, out: tl.tensor, columns: tl.tensor) -> None:
    inside = tl.arange(0, 512) < columns
    at = tl.program_id(0) * columns + tl.arange(0, 512)
    row = tl.load(x + at, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, axis=0) / columns, 0)
    variance = tl.sum(centred * centred, axis=0) / columns
    tl.store(out + at, (centred * tl.rsqrt(variance + 1e-5)).to(tl.bfloat16), mask=inside)


@triton.jit
def scan(x: tl.tensor, out: tl.tensor) -> None:
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + at, tl.cumsum(tl.load(x + at), axis=0))


@triton.jit
def dot(a: tl.tensor, b: tl.tensor, c: tl.tensor, size: tl.tensor) -> None:
    rows = tl.program_id(1) * 32 + tl.arange(0, 32)
    columns = tl.program_id(0) * 32 + tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for start in range(0, size, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * size + inner[None, :])
        right = tl.load(b + inner[:, None] * size + columns[None, :])
        total += tl.dot(left, right).to(tl.float32)
    tl.store(c + rows[:, None] * size + columns[None, :], total)


@triton.jit
def attend(queries: tl.tensor, keys: tl.tensor, values: tl.tensor, out: tl.tensor, length: tl.tensor) -> None:
    """Causal attention with a running softmax, on heads of 32."""
    rows, head = tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, 32)
    query = tl.load(queries + rows[:, None] * 32 + head[None, :])
    greatest, weight = tl.full((32,), -float("inf"), tl.float32), tl.zeros((32,), tl.float32)
    total = tl.zeros((32, 32), tl.float32)
    for start in range(0, length, 32):
        columns = start + tl.arange(0, 32)
        scores = tl.dot(query, tl.load(keys + columns[None, :] * 32 + head[:, None])) / 32
        scores = tl.where(columns[None, :] <= rows[:, None], scores, -float("inf"))
        new_greatest = tl.maximum(greatest, tl.max(scores, axis=1))
        powers, decay = tl.exp(scores - new_greatest[:, None]), tl.exp(greatest - new_greatest)
        value = tl.load(values + columns[:, None] * 32 + head[None, :])
        total = tl.dot(powers.to(tl.float16), value, total * decay[:, None])
        greatest, weight = new_greatest, weight * decay + tl.sum(powers, axis=1)
    tl.store(out + rows[:, None] * 32 + head[None, :], total / weight[:, None])


@triton.jit
def cast(x: tl.tensor, out: tl.tensor) -> None:
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))


@triton.jit
def indirect(table: tl.tensor, rows: tl.tensor, out: tl.tensor, least: tl.tensor) -> None:
    """Loads, stores and adds through three lists of rows, and masks the rows below `least`."""
    at = tl.arange(0, 128)
    source, target, tally = tl.load(rows + at), tl.load(rows + 128 + at), tl.load(rows + 256 + at)
    value = tl.load(table + source, mask=source >= least, other=0)
    tl.store(out + target, value, mask=target >= least)
    tl.atomic_add(out + tally, 1000, mask=tally >= least)


@triton.jit(debug=True)
def insist(x: tl.tensor) -> None:
    tl.device_assert(tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128)) >= 0, "negative")


@triton.jit
def show(x: tl.tensor) -> None:
    tl.device_print("x", tl.load(x + tl.arange(0, 128)))


PROGRAMS: list[tuple[str, triton.JITFunction, list[str]]] = [
    ("add", add, ["*fp32", "*fp32", "*fp32", "i32"]),
    ("softmax", softmax, ["*fp32", "*fp32", "i32"]),
    ("normalise", normalise, ["*bf16", "*bf16", "i32"]),
    ("scan", scan, ["*i32", "*i32"]),
    ("cast", cast, ["*fp32", "*fp8e4nv"]),
    ("indirect", indirect, ["*i32", "*i32", "*i32", "i32"]),
    ("insist", insist, ["*i32"]),
    ("show", show, ["*fp32"]),
    ("dot", dot, ["*fp16", "*fp16", "*fp32", "i32"]),
    ("dot-i8", dot, ["*i8", "*i8", "*fp32", "i32"]),
    ("dot-fp8", dot, ["*fp8e4nv", "*fp8e5", "*fp32", "i32"]),
]
ATTENTION = ["*fp16", "*fp16", "*fp16", "*fp32", "i32"]
# Matrix products on each GPU, with the rows of the instruction to use where there is a choice.
PRODUCTS: list[tuple[str, str, int, triton.JITFunction, list[str]]] = [
    ("attend", "gfx1201", 0, attend, ATTENTION),
    ("attend", "gfx1100", 0, attend, ATTENTION),
    ("attend", "gfx942", 32, attend, ATTENTION),
    ("attend", "gfx90a", 16, attend, ATTENTION),
    ("dot-i8", "gfx1100", 0, dot, ["*i8", "*i8", "*fp32", "i32"]),
    ("dot-i8", "gfx90a", 32, dot, ["*i8", "*i8", "*fp32", "i32"]),
    ("dot-fp8", "gfx942", 16, dot, ["*fp8e4b8", "*fp8e5b16", "*fp32", "i32"]),
    ("dot-f64", "gfx942", 16, dot, ["*fp64", "*fp64", "*fp32", "i32"]),
]
# What the tests give each launch.
WORKGROUP, GROUP_BYTES = 128, 16384


def build(
    function: triton.JITFunction, types: list[str], buffers: bool, gpu: str = "gfx1201", rows: int = 0
) -> bytes:
    """Triton uses buffer instructions for the pointers that it knows to span less than 2 GiB."""
    triton.knobs.amd.use_buffer_ops = buffers
    facts = [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * buffers
    attributes = {(index,): facts for index, name in enumerate(types) if name.startswith("*")}
    source = ASTSource(function, dict(zip(function.arg_names, types, strict=True)), attrs=attributes)
    lanes = 64 if gpu.startswith("gfx9") else 32
    options = {
        "num_warps": WORKGROUP // lanes,
        "matrix_instr_nonkdim": rows,
        "debug": bool(function.debug),
        "sanitize_overflow": False,
    }
    kernel = triton.compile(source, target=GPUTarget("hip", gpu, lanes), options=options)
    assert kernel.metadata.shared <= GROUP_BYTES
    assert ("buffer_load" in kernel.asm["amdgcn"]) == buffers
    assert not rows or f"_{rows}x{rows}x" in kernel.asm["amdgcn"]
    return bytes(kernel.asm["hsaco"])


def main() -> None:
    # Line tables would hold this file's absolute path.
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
    for name, function, types in PROGRAMS:
        for suffix, buffers in [("", False), ("-buffer", True)]:
            Path(sys.argv[1], f"triton-{name}{suffix}.hsaco").write_bytes(build(function, types, buffers))
    for name, gpu, rows, function, types in PRODUCTS:
        Path(sys.argv[1], f"triton-{name}-{gpu}.hsaco").write_bytes(build(function, types, True, gpu, rows))


if __name__ == "__main__":
    main()
