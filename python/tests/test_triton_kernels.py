"""Triton's kernels on PyTorch's tensors: right results, and planted bugs beside their clean twins."""

import pickle
import signal

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import wavejit_triton
from wavejit_triton import KernelFault

wavejit_triton.enable()


@triton.jit(do_not_specialize=["count", "shift", "step"])
def double(source: tl.tensor, target: tl.tensor, count: tl.tensor, shift: tl.tensor, step: tl.tensor) -> None:
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    x = tl.load(source + at * step + shift, mask=at < count)
    tl.store(target + at, (x.to(tl.float32) * 2).to(x.dtype), mask=at < count)


def doubled(x: torch.Tensor) -> torch.Tensor:
    assert x.is_cuda
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    double[(triton.cdiv(len(x), 64),)](x, y, len(x), 0, x.stride(0))
    return y


def numbers(count: int) -> torch.Tensor:
    return torch.arange(count, dtype=torch.float32, device="cuda")


TYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.int8]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_types(dtype: torch.dtype) -> None:
    x = (numbers(101) % 8).to(dtype)
    assert doubled(x).float().tolist() == (x.float() * 2).tolist()


def test_views_and_strides() -> None:
    matrix = numbers(120).view(10, 12)
    for view in (matrix[3], matrix[:, 4], matrix.flatten()[8::3], matrix[0, :1].expand(70)):
        torch.testing.assert_close(doubled(view), view * 2)


def test_empty_tensors() -> None:
    nothing = numbers(0)
    assert doubled(nothing).shape == (0,)
    double[(1,)](nothing, nothing, 0, 0, 1)
    with pytest.raises(KernelFault, match="`source`"):
        double[(1,)](nothing, numbers(1), 1, 0, 1)


def test_a_storage_that_has_grown() -> None:
    x = numbers(4)
    doubled(x)
    x.resize_(5000).fill_(1)
    assert doubled(x).sum() == 10000


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8], ids=str)
def test_one_element_too_many_is_a_fault(dtype: torch.dtype) -> None:
    source, target = numbers(102).to(dtype), numbers(101).to(dtype)
    with pytest.raises(KernelFault) as caught:
        double[(2,)](source, target, 102, 0, 1)

    fault = caught.value
    assert (fault.kind, fault.fields["buffer"], fault.fields["offset"]) == (
        "out_of_bounds",
        "target",
        target.nbytes,
    )
    assert "tl.store(target + at," in str(fault) and "`target + 101`" in str(fault)
    assert pickle.loads(pickle.dumps(fault)).fields == fault.fields
    double[(2,)](source, target, 101, 0, 1)


def test_an_index_of_minus_one_is_a_fault() -> None:
    x, y = numbers(8), numbers(4)
    with pytest.raises(KernelFault, match=r"(?s)x = tl.load\(source.*`source - 1`"):
        double[(1,)](x, y, 4, -1, 1)
    double[(1,)](x, y, 4, 0, 1)
    assert y.tolist() == [0, 2, 4, 6]


@triton.jit
def gather(table: tl.tensor, out: tl.tensor, index: tl.tensor) -> None:
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0), tl.load(row + index))


@pytest.mark.parametrize("place", ["cuda", "cpu"])
def test_a_table_of_addresses(place: str) -> None:
    rows = [numbers(4).to(place), (numbers(6) + 10).to(place)[1:]]
    table = torch.tensor([row.data_ptr() for row in rows], device="cuda")
    out = numbers(2)
    gather[(2,)](table, out, 3)
    assert out.tolist() == [3, 14]

    with pytest.raises(
        KernelFault, match=r"shape \(4,\), whose address was taken at .*test_triton_kernels.py"
    ):
        gather[(2,)](table, out, 4)


def test_a_table_that_outlives_its_tensor() -> None:
    table = torch.tensor([numbers(4).data_ptr()], device="cuda")
    with pytest.raises(KernelFault) as caught:
        gather[(1,)](table, numbers(1), 3)
    assert caught.value.kind == "use_after_free"


@triton.jit
def tally(values: tl.tensor, counts: tl.tensor, greatest: tl.tensor) -> None:
    x = tl.load(values + tl.program_id(0) * 32 + tl.arange(0, 32))
    tl.atomic_add(counts + x % 3, 1.0)
    tl.atomic_max(greatest, tl.max(x))


def test_atomics() -> None:
    counts, greatest = torch.zeros(3, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda")
    tally[(8,)](numbers(256).int(), counts, greatest, num_warps=1)
    assert (counts.tolist(), greatest.item()) == ([86, 85, 85], 255)


@triton.jit
def multiply(a: tl.tensor, b: tl.tensor, product: tl.tensor) -> None:
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    tl.store(product + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float8_e4m3fn], ids=str)
def test_dot(dtype: torch.dtype) -> None:
    a, b = (numbers(256) % 7).view(16, 16), (numbers(256) % 5).view(16, 16)
    product = torch.empty_like(a)
    multiply[(1,)](a.to(dtype), b.to(dtype), product)
    assert torch.equal(product, a @ b)


@triton.jit
def add_up(
    out: tl.tensor, flag: tl.tensor, small: tl.int8, wide: tl.tensor, pair: tl.tuple, tile: tl.tensor
) -> None:
    total = flag + small + wide + pair[0] + tl.load(pair[1]).to(tl.float64) + tl.sum(tile.load([0]))
    tl.store(out, total)


def test_every_kind_of_argument() -> None:
    out = torch.zeros(1, dtype=torch.float64, device="cuda")
    tile = TensorDescriptor.from_tensor(numbers(4), [4])
    add_up[(1,)](out, True, -3, 1 << 20, (0.5, numbers(8)[7:]), tile)
    assert out.item() == 1 - 3 + (1 << 20) + 0.5 + 7 + 6


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context: object, x: torch.Tensor) -> torch.Tensor:
        return doubled(x)

    @staticmethod
    def backward(context: object, gradient: torch.Tensor) -> torch.Tensor:
        return doubled(gradient)


def test_autograd() -> None:
    x = numbers(5).requires_grad_()
    (Double.apply(x) * 3).sum().backward()
    assert x.grad.is_cuda and x.grad.tolist() == [6] * 5
    assert torch.autograd.grad(Double.apply(x).sum(), x)[0].tolist() == [2] * 5


def test_autograd_from_the_host_and_back() -> None:
    x = torch.ones(5, requires_grad=True)
    (gradient,) = torch.autograd.grad(Double.apply(x.cuda()).cpu().sum(), x)
    assert not gradient.is_cuda and gradient.tolist() == [2] * 5


def test_autotuning_runs_each_candidate_once() -> None:
    @triton.autotune([triton.Config({"STEP": step}) for step in (1, 100)], key=[])
    @triton.jit
    def bump(counter: tl.tensor, STEP: tl.constexpr) -> None:
        tl.atomic_add(counter, STEP)

    counter = torch.zeros(1, dtype=torch.int32, device="cuda")
    bump[(1,)](counter)
    assert (counter.item(), bump.best_config.kwargs) == (1 + 100 + 1, {"STEP": 1})


@triton.jit(debug=True)
def complain(x: tl.tensor) -> None:
    value = tl.load(x + tl.arange(0, 32))
    tl.device_print("seen", value)
    tl.device_assert(value < 40, "too large")


def test_device_print_and_assert(capfd: pytest.CaptureFixture[str]) -> None:
    complain[(1,)](numbers(32).int(), num_warps=1)
    assert "idx (31) seen: 31" in capfd.readouterr().out

    with pytest.raises(KernelFault, match=r"device_assert\(value < 40") as caught:
        complain[(1,)](numbers(32).int() + 9, num_warps=1)
    assert caught.value.kind == "trap" and "too large" in capfd.readouterr().out
    assert "too large" in caught.value.fields["message"]


@triton.jit
def wait_for(flag: tl.tensor) -> None:
    while tl.load(flag, volatile=True) == 0:
        pass


def test_a_signal_stops_a_launch() -> None:
    wait_for[(1,)](numbers(1) + 1)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            wait_for[(1,)](numbers(1))
    finally:
        signal.signal(signal.SIGALRM, before)
    wait_for[(1,)](numbers(1) + 1)


@triton.jit
def meet(arrived: tl.tensor) -> None:
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass


def test_a_cooperative_grid() -> None:
    arrived = torch.zeros(1, dtype=torch.int32, device="cuda")
    meet[(16,)](arrived, launch_cooperative_grid=True)
    assert arrived.item() == 16
    with pytest.raises(RuntimeError, match="cooperative"):
        meet[(100_000,)](arrived, launch_cooperative_grid=True)


def test_a_grid_that_the_gpu_refuses() -> None:
    with pytest.raises(RuntimeError, match=r"`double` on the grid \(1, 100000, 1\)"):
        double[(1, 100_000)](numbers(1), numbers(1), 1, 0, 1)
