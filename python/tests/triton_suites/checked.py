"""A suite as a user would write it, for `wavejit exec --check`. Each test says whether it has a bug."""

import ctypes
from collections.abc import Callable

import pytest
import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["count"])
def copy(source: tl.tensor, target: tl.tensor, count: tl.tensor) -> None:
    at = tl.arange(0, 64)
    tl.store(target + at, tl.load(source + at, mask=at < count), mask=at < count)


def read(x: torch.Tensor, count: int = 64) -> None:
    copy[(1,)](x, torch.empty(64, dtype=x.dtype, device="cuda"), count)


def by_kernel(x: torch.Tensor) -> None:
    copy[(1,)](torch.ones(64, device="cuda"), x, 64)


def by_halves(x: torch.Tensor) -> None:
    x[:32] = 1
    x[32:].zero_()


def by_autograd(x: torch.Tensor) -> None:
    leaf = torch.ones(64, device="cuda", requires_grad=True)
    leaf.grad = x
    leaf.sum().backward()


WRITERS = {
    "kernel": by_kernel,
    "halves": by_halves,
    "autograd": by_autograd,
    "out": lambda x: torch.ones(64, out=x),
    "copy": lambda x: x.copy_(torch.ones(64)),
    "indices": lambda x: x.__setitem__(torch.arange(64), 1),
    "initializer": torch.nn.init.normal_,
    "storage": lambda x: x.untyped_storage().fill_(0),
    "dlpack": lambda x: torch.from_dlpack(torch.utils.dlpack.to_dlpack(x)).zero_(),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS.keys())
def test_clean_once_written(write: Callable[[torch.Tensor], object]) -> None:
    x = torch.empty(64, device="cuda")
    read(x, 0)
    write(x)
    read(x)


def test_clean_with_a_byte_that_stays_the_same() -> None:
    x = torch.empty(64, dtype=torch.uint8, device="cuda")
    x[0] = x[0].item()
    read(x, 1)


def test_clean_when_the_host_writes_unseen() -> None:
    x = torch.empty(64)
    ctypes.memset(x.data_ptr(), 0, x.nbytes)
    read(x.cuda())


def test_bug_reads_past_what_was_written() -> None:
    x = torch.empty(64, device="cuda")
    x[:40] = 1
    read(x, 40)
    read(x, 41)


def test_bug_reads_a_copy_of_nothing() -> None:
    read(torch.empty(64, dtype=torch.float16).cuda())


def test_bug_races() -> None:
    @triton.jit
    def last_wins(out: tl.tensor) -> None:
        tl.store(out, tl.program_id(0))

    last_wins[(2,)](torch.zeros(1, dtype=torch.int32, device="cuda"))


def test_bug_forgets_a_mask() -> None:
    copy[(1,)](torch.ones(64, device="cuda"), torch.empty(60, device="cuda"), 64)


def test_clean_after_a_fault() -> None:
    target = torch.empty(64, device="cuda")
    by_kernel(target)
    assert target.sum() == 64
