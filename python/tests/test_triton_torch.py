"""What PyTorch says and does once it has been shown the GPU. No kernel runs here."""

import copy
import io
import os
import threading
from collections.abc import Callable

import numpy as np
import pytest
import torch
import torch.utils.checkpoint

import wavejit_triton

wavejit_triton.enable()

GPU = torch.device("cuda", 0)


def made_in_context() -> torch.Tensor:
    with torch.device("cuda"):
        return torch.ones(3)


def made_by_default() -> torch.Tensor:
    torch.set_default_device("cuda")
    try:
        return torch.ones(3)
    finally:
        torch.set_default_device(None)


SPELLINGS = {
    "string": lambda: torch.ones(3, device="cuda"),
    "string with index": lambda: torch.ones(3, device="cuda:0"),
    "number": lambda: torch.ones(3, device=0),
    "device": lambda: torch.ones(3, device=torch.device("cuda")),
    "device from number": lambda: torch.ones(3, device=torch.device(0)),
    "tensor": lambda: torch.tensor([1.0, 1.0, 1.0], device="cuda"),
    "like": lambda: torch.ones_like(torch.zeros(3), device="cuda"),
    "new": lambda: torch.zeros(1, device="cuda").new_ones(3),
    "cuda()": lambda: torch.ones(3).cuda(),
    "cuda(0)": lambda: torch.ones(3).cuda(0, non_blocking=True),
    "to": lambda: torch.ones(3).to("cuda"),
    "to number": lambda: torch.ones(3).to(0),
    "to with type": lambda: torch.ones(3, dtype=torch.int8).to("cuda", torch.float32),
    "to by keyword": lambda: torch.ones(3).to(device=GPU, non_blocking=True),
    "to tensor": lambda: torch.ones(3).to(torch.zeros(1, device="cuda")),
    "type_as": lambda: torch.ones(3).type_as(torch.zeros(1, device="cuda")),
    "type": lambda: torch.ones(3).type(torch.cuda.FloatTensor),
    "legacy class": lambda: torch.cuda.FloatTensor([1, 1, 1]),
    "context": made_in_context,
    "default": made_by_default,
    "result": lambda: torch.cat([torch.zeros(2, device="cuda"), torch.zeros(1, device="cuda")]).exp(),
    "one of several results": lambda: torch.ones(3, device="cuda").sort().values,
    "vmap": lambda: torch.vmap(torch.exp)(torch.zeros(3, device="cuda")),
    "func.grad": lambda: torch.func.grad(torch.sum)(torch.zeros(3, device="cuda")),
    "deep copy": lambda: copy.deepcopy(torch.ones(3, device="cuda")),
    "testing": lambda: torch.testing.make_tensor(3, dtype=torch.float32, device="cuda").fill_(1),
}


@pytest.mark.parametrize("make", SPELLINGS.values(), ids=SPELLINGS.keys())
def test_every_spelling_gives_a_tensor_on_the_gpu(make: Callable[[], torch.Tensor]) -> None:
    x = make()
    assert (x.is_cuda, x.is_cpu, x.device, x.get_device()) == (True, False, GPU, 0)
    assert x.tolist() == [1, 1, 1]
    assert x.type() == "torch.cuda.FloatTensor" and isinstance(x, torch.cuda.FloatTensor)


def test_other_tensors_stay_where_they_are() -> None:
    on_gpu = torch.ones(3, device="cuda")
    for x in (
        torch.ones(3) * 2,
        torch.from_numpy(np.ones(3)),
        on_gpu.cpu(),
        on_gpu.new_ones(3, device="cpu"),
    ):
        assert (x.is_cuda, x.device.type) == (False, "cpu")
    assert not torch.from_numpy(np.ones(3)).copy_(on_gpu).is_cuda
    assert on_gpu.to("meta").device.type == "meta"


def test_there_is_no_second_gpu() -> None:
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device="cuda:1")


def test_moving_copies_and_staying_does_not() -> None:
    host = torch.zeros(3) + 1
    on_gpu = host.cuda()
    back = on_gpu.cpu()
    on_gpu += 1
    assert (host.tolist(), on_gpu.tolist(), back.tolist()) == ([1] * 3, [2] * 3, [1] * 3)
    assert on_gpu.cuda() is on_gpu and on_gpu.to("cuda") is on_gpu and host.cpu() is host

    array = np.zeros(3)
    torch.as_tensor(array, device="cuda").add_(1)
    torch.asarray(host, device="cuda").add_(1)
    assert not array.any() and host.tolist() == [1] * 3


def test_addresses_of_views_agree() -> None:
    x = torch.zeros(4, 4, device="cuda")
    assert x[1].data_ptr() - x.data_ptr() == 16
    assert x.untyped_storage().data_ptr() == x.data_ptr() != x.clone().data_ptr()
    assert x.data_ptr() % 16 == 0 and x[:0].data_ptr() == 0


# The capability, a word of the name, and the lanes of a wave.
CARDS = {
    "gfx1201": ((12, 0), "Radeon", 32),
    "gfx942": ((9, 4), "Instinct", 64),
    "gfx90a": ((9, 0), "Instinct", 64),
    "gfx1100": ((11, 0), "Radeon", 32),
}


def test_the_usual_questions() -> None:
    chosen = os.environ.get("WAVEJIT_GPU", "gfx1201")
    capability, brand, lanes = CARDS[chosen]
    assert torch.cuda.is_available() and torch.cuda.is_bf16_supported() and torch.version.hip
    assert (torch.cuda.device_count(), torch.cuda.current_device()) == (1, 0)
    assert torch.cuda.get_device_capability() == capability
    assert brand in torch.cuda.get_device_name(0)
    properties = torch.cuda.get_device_properties(GPU)
    assert (properties.gcnArchName, properties.warp_size) == (chosen, lanes)
    assert torch.accelerator.current_accelerator().type == "cuda"

    with torch.cuda.device(GPU):
        torch.cuda.set_device(0)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def test_memory_is_counted() -> None:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    x = torch.zeros(1000, device="cuda")
    assert torch.cuda.memory_allocated() == before + 4000
    assert torch.cuda.mem_get_info()[0] == torch.cuda.mem_get_info()[1] - before - 4000
    del x
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (before, before + 4000)


def test_streams_and_events() -> None:
    side = torch.cuda.Stream()
    start, end = torch.cuda.Event(enable_timing=True), torch.Event("cuda", enable_timing=True)
    start.record()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side
        torch.ones(1, device="cuda").record_stream(side)
        end.record()
    end.synchronize()
    assert torch.cuda.current_stream() == torch.cuda.default_stream() != side
    assert side.query() and start.elapsed_time(end) > 0


def test_seeds_and_generators() -> None:
    def draw(**options: object) -> list[float]:
        return torch.randn(4, device="cuda", **options).tolist()

    torch.cuda.manual_seed(3)
    state, first = torch.cuda.get_rng_state(), draw()
    torch.cuda.set_rng_state(state)
    assert draw() == first != draw()

    generator = torch.Generator(device="cuda").manual_seed(3)
    assert isinstance(generator, torch.Generator) and generator.device == GPU
    assert draw(generator=generator) == first


def test_pinned_memory() -> None:
    assert torch.ones(2, pin_memory=True).is_pinned() and torch.ones(2).pin_memory().is_pinned()
    assert not torch.ones(2).is_pinned()


def test_autocast_affects_only_the_gpu() -> None:
    host, on_gpu = torch.ones(2, 2), torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda"):
        product = on_gpu @ on_gpu
        assert (product.dtype, product.softmax(0).dtype) == (torch.float16, torch.float32)
        assert (host @ host).dtype == torch.float32
    with torch.autocast("cuda", dtype=torch.bfloat16):
        assert (on_gpu @ on_gpu).dtype == torch.bfloat16
    assert (on_gpu @ on_gpu).dtype == torch.float32


def test_a_product_with_a_wider_result() -> None:
    x = torch.full((1, 1), 257.0, dtype=torch.float16, device="cuda")
    assert torch.mm(x, x, out_dtype=torch.float32).item() == 257 * 257


def test_assert_close_compares_devices() -> None:
    x = torch.ones(3, device="cuda")
    torch.testing.assert_close(x, x + 0)
    torch.testing.assert_close(x, x.cpu(), check_device=False)
    with pytest.raises(AssertionError, match="device"):
        torch.testing.assert_close(x, x.cpu())
    with pytest.raises(AssertionError, match="not close"):
        torch.testing.assert_close(x, x + 1)


def test_a_model_trains() -> None:
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout()).to("cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    x = torch.ones(64, 2, requires_grad=True)
    before = model[0].bias.clone()

    torch.utils.checkpoint.checkpoint(model, x.cuda(), use_reentrant=False).sum().backward()
    optimizer.step()
    assert model[0].bias.is_cuda and model[0].bias.grad.is_cuda and not x.grad.is_cuda
    assert (model[0].bias < before).all()
    assert not model.cpu()[0].bias.is_cuda


def test_saving_keeps_the_place() -> None:
    file = io.BytesIO()
    torch.save([torch.ones(1), torch.ones(1, device="cuda")], file)
    for location, expected in ((None, [False, True]), ("cpu", [False, False]), ("cuda", [True, True])):
        file.seek(0)
        assert [x.is_cuda for x in torch.load(file, map_location=location)] == expected


def test_other_threads_see_the_gpu() -> None:
    seen = []
    thread = threading.Thread(target=lambda: seen.append(torch.ones(1, device="cuda").device))
    thread.start()
    thread.join()
    assert seen == [GPU]


def test_a_custom_operator_is_chosen_by_device() -> None:
    @torch.library.custom_op("sample::mark", mutates_args=())
    def mark(x: torch.Tensor) -> torch.Tensor:
        return torch.zeros(1, device=x.device)

    assert mark(torch.ones(1, device="cuda")).is_cuda

    @mark.register_kernel("cuda")
    def mark_on_gpu(x: torch.Tensor) -> torch.Tensor:
        return torch.ones(1, device="cuda")

    assert (mark(torch.ones(1)).item(), mark(torch.ones(1, device="cuda")).item()) == (0, 1)


def test_what_is_not_supported_says_so() -> None:
    with pytest.raises(NotImplementedError, match="CUDA graphs"):
        torch.cuda.CUDAGraph()
    with pytest.warns(UserWarning, match="torch.compile"):
        assert torch.compile(torch.neg)(torch.ones(1, device="cuda")).item() == -1
