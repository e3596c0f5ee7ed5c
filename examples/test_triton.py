"""A small Triton suite. Without a GPU, run it with `wavejit exec -- pytest examples/test_triton.py`."""

import pytest
import torch
import triton
import triton.language as tl

# Triton's own interpreter, which `benches/triton_suite.py` compares with, has no GPU.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


@pytest.mark.parametrize("count", [1_000, 100_003, 1_000_003])
def test_add(count: int) -> None:
    x, y = torch.randn(2, count, device=DEVICE)
    out = torch.empty_like(x)
    add[(triton.cdiv(count, 1024),)](x, y, out, count, BLOCK=1024)
    torch.testing.assert_close(out, x + y)


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr) -> None:
    inside = tl.arange(0, BLOCK) < columns
    at = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    row = tl.load(x + at, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, powers / tl.sum(powers, axis=0), mask=inside)


@pytest.mark.parametrize("rows", [8, 256, 2048])
def test_softmax(rows: int) -> None:
    x = torch.randn(rows, 500, device=DEVICE)
    out = torch.empty_like(x)
    softmax[(rows,)](x, out, 500, BLOCK=512)
    torch.testing.assert_close(out, x.softmax(dim=1))


@triton.jit
def matmul(a: tl.tensor, b: tl.tensor, out: tl.tensor, size: tl.tensor, TILE: tl.constexpr) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, size, TILE):
        inner = start + tl.arange(0, TILE)
        left = tl.load(a + rows * size + inner[None, :])
        right = tl.load(b + inner[:, None] * size + columns)
        total = tl.dot(left, right, total)
    tl.store(out + rows * size + columns, total)


@pytest.mark.parametrize("size", [64, 256, 512])
def test_matmul(size: int) -> None:
    a, b = torch.randn(2, size, size, dtype=torch.float16, device=DEVICE)
    out = torch.empty(size, size, device=DEVICE)
    matmul[(size // 32, size // 32)](a, b, out, size, TILE=32)
    torch.testing.assert_close(out, a.float() @ b.float(), rtol=1e-3, atol=1e-3)
