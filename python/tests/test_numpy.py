"""Kernels on arrays: in place, checked, timed, and refused where the result would be lost."""

import array
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

import wavejit

ROOT = Path(__file__).parents[2]
SAXPY = ROOT / "examples/saxpy.sfir"
OBJECTS = ROOT / "tests/amdgpu/objects"

KERNELS = """sfir 2
kernel fill(out: *u32) {
  i = global_id x
  store out[i], i
}
kernel shift(source: *u32, out: *u32) {
  i = global_id x
  next = add i, 1
  value = load source[next]
  store out[i], value
}
kernel halve(x: *bf16) {
  i = global_id x
  value = load x[i]
  value = mul value, 0.5
  store x[i], value
}
kernel wait(flag: *u32) {
  atomic_add flag[1], 1
  loop {
    seen = atomic_add flag[0], 0
    is_set = ne seen, 0
    if is_set { break }
  }
}
"""


def kernel(name: str) -> wavejit.Kernel:
    return wavejit.load_bytes(KERNELS, "kernels.sfir").kernel(name)


def saxpy_arrays(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.arange(n, dtype=np.float32), np.ones(n, np.float32), np.zeros(n, np.float32)


@pytest.mark.parametrize("engine", ["jit", "interp"])
def test_a_launch_works_in_place(engine: str) -> None:
    x, y, out = saxpy_arrays(1000)
    wavejit.Device(engine, threads=2).load(SAXPY).kernel().launch(x, y, out, 2.5, 1000, grid=1000)
    np.testing.assert_array_equal(out, 2.5 * x + y)


def test_the_width_of_vectors_can_be_chosen(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("WAVEJIT_VECTOR_BITS", "128")
    assert wavejit.Device().vector_bits == 128
    assert wavejit.Device("interp").vector_bits is None

    monkeypatch.setenv("WAVEJIT_VECTOR_BITS", "100")
    assert wavejit.Device(vector_bits=128).vector_bits == 128
    with pytest.raises(wavejit.Error, match="WAVEJIT_VECTOR_BITS"):
        wavejit.Device()


def test_machine_code_takes_stated_types_and_refuses_others() -> None:
    saxpy = wavejit.load(OBJECTS / "benchmarks.hsaco").kernel("saxpy")
    x, y, out = saxpy_arrays(256)
    saxpy.launch(x, y, out, 2, 256, groups=1, workgroup=256)
    np.testing.assert_array_equal(out, 2 * x + y)

    with pytest.raises(TypeError, match="argument 0 .*type f32, not f64"):
        saxpy.launch(x.astype(float), y, out, 2, 256, grid=256)


def test_a_number_needs_a_type_where_the_kernel_states_none() -> None:
    add = wavejit.load(OBJECTS / "triton-add.hsaco").kernel()
    x, y, out = saxpy_arrays(100)
    add.launch(x, y, out, np.int32(100), None, None, groups=1, workgroup=128)
    np.testing.assert_array_equal(out, x + y)

    with pytest.raises(TypeError, match=r"numpy.int32\(100\)"):
        add.launch(x, y, out, 100, None, None, groups=1, workgroup=128)
    with pytest.raises(TypeError, match="takes 4 bytes"):
        add.launch(x, y, out, np.int64(100), None, None, groups=1, workgroup=128)


def test_a_fault_has_the_fields_of_the_json_and_spares_the_neighbours() -> None:
    x, y, whole = saxpy_arrays(101)
    saxpy = wavejit.load(SAXPY).kernel("saxpy")
    with pytest.raises(wavejit.Fault, match="offset 400 of `out`") as caught:
        saxpy.launch(x, y, whole[:100], 1.0, 101, grid=101)

    for fault in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (fault.kind, fault.kernel, fault.work_item) == ("out_of_bounds", "saxpy", (100, 0, 0))
        assert (fault.buffer, fault.argument, fault.offset, fault.size) == ("out", 2, 400, 4)
        assert fault.location.operation == "store"
    assert whole[100] == 0

    saxpy.launch(x, y, whole, 1.0, 101, grid=101)
    assert whole[100] == 101


def test_findings_print_as_the_command_prints_them(tmp_path: Path) -> None:
    file = tmp_path / "kernels.sfir"
    file.write_text(KERNELS)
    shift = wavejit.load(file).kernel("shift")
    values = np.arange(65, dtype=np.uint32)

    (race,) = shift.check(values, values, grid=64, workgroup=64)
    assert (race.kind, race.earlier.location.line) == ("data_race", 9)
    flags = "--entry shift --grid 64 --workgroup 64 --arg iota:u32:65 --arg same:0".split()
    printed = subprocess.run(
        [sys.executable, "-m", "wavejit", "check", file, *flags], capture_output=True, text=True
    )
    assert printed.returncode == 1
    assert str(race) in printed.stdout + printed.stderr

    assert shift.check(values, values, grid=64, workgroup=64, suppress=["data_race"]) == []
    assert shift.check(values, values.copy(), grid=64) == []


def test_only_unwritten_arrays_count_as_unwritten() -> None:
    source, out = np.empty(9, np.uint32), np.empty(8, np.uint32)
    (finding,) = kernel("shift").check(wavejit.Unwritten(source), out, grid=8)
    assert (finding.kind, finding.buffer) == ("uninitialized_read", "source")
    assert kernel("shift").check(source, wavejit.Unwritten(out), grid=8) == []


def test_bench_times_launches_that_really_run() -> None:
    x, y, _ = saxpy_arrays(64)
    timing = wavejit.load(SAXPY).kernel().bench(y, x, x, 1.0, 64, grid=64, runs=3)
    assert 0 < timing.min_s <= timing.median_s
    assert timing.compile_s > 0
    np.testing.assert_array_equal(x, np.arange(64) + 4)


class OnlyDlpack:
    def __init__(self, array: np.ndarray) -> None:
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_any_buffer_or_dlpack_array_is_used_without_a_copy() -> None:
    plain = array.array("I", [9] * 4)
    kernel("fill").launch(plain, grid=4)
    assert list(plain) == [0, 1, 2, 3]

    whole = np.full((3, 2), 9, np.uint32)
    kernel("fill").launch(OnlyDlpack(whole[1:]), grid=4)
    assert whole.tolist() == [[9, 9], [0, 1], [2, 3]]


def test_a_bfloat16_tensor_is_used_in_place() -> None:
    import torch

    x = torch.tensor([3.0, -8.0], dtype=torch.bfloat16)
    kernel("halve").launch(x, grid=2)
    assert x.tolist() == [1.5, -4.0]

    with pytest.raises(TypeError, match="bf16, not f16"):
        kernel("halve").launch(x.half(), grid=2)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack, memoryview])
def test_a_read_only_array_can_be_read_but_not_written(wrap: type) -> None:
    fixed, out = np.arange(5, dtype=np.uint32), np.zeros(4, np.uint32)
    fixed.flags.writeable = False
    kernel("shift").launch(wrap(fixed), out, grid=4)
    assert out.tolist() == [1, 2, 3, 4]

    with pytest.raises(wavejit.Fault, match="read-only") as caught:
        kernel("shift").launch(out, wrap(fixed), grid=3)
    assert caught.value.buffer == "out"
    assert fixed.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        (np.zeros(8, np.uint32)[::2], ValueError, "strided"),
        (OnlyDlpack(np.zeros(8, np.uint32)[::2]), ValueError, "strided"),
        (np.zeros((2, 2), np.uint32, order="F"), ValueError, "C order"),
        (np.zeros(4, np.float32), TypeError, "u32, not f32"),
        (np.zeros(4, np.uint64), TypeError, "u32, not u64"),
        (np.zeros(4, ">u4"), TypeError, "byte order"),
        (np.zeros(4, object), TypeError, "Python objects"),
        ([0, 0, 0, 0], TypeError, "not list"),
    ],
)
def test_an_array_that_would_need_a_copy_is_refused(given: object, error: type, words: str) -> None:
    with pytest.raises(error, match=rf"argument 0 \(`out`\) .*{words}"):
        kernel("fill").launch(given, grid=4)


def test_bad_numbers_and_launches_are_refused() -> None:
    saxpy = wavejit.load(SAXPY).kernel()
    arrays = saxpy_arrays(4)
    for numbers, words in [((1, -1), "cannot hold"), ((1e39, 4), "cannot hold"), ((1, 4.0), "an integer")]:
        with pytest.raises((TypeError, ValueError), match=words):
            saxpy.launch(*arrays, *numbers, grid=4)

    for sizes, words in [({}, "either"), ({"groups": 1}, "needs"), ({"grid": -1}, "from 0")]:
        with pytest.raises(ValueError, match=words):
            saxpy.launch(*arrays, 1, 4, **sizes)
    with pytest.raises(TypeError, match="5 arguments, not 3"):
        saxpy.launch(*arrays, grid=4)
    with pytest.raises(wavejit.Error, match="1024") as caught:
        saxpy.launch(*arrays, 1, 4, grid=4, workgroup=2000)
    assert caught.value.kind == "usage"


def test_a_launch_lets_go_of_its_arrays() -> None:
    out = np.zeros(4, np.uint32)
    reference = weakref.ref(out)
    kernel("fill").launch(out, grid=4)
    del out
    assert reference() is None


def test_other_threads_run_during_a_launch() -> None:
    flag = np.zeros(2, np.uint32)

    def release() -> None:
        while not flag[1]:
            time.sleep(0.001)
        flag[0] = 1

    thread = threading.Thread(target=release)
    thread.start()
    kernel("wait").launch(flag, grid=1, timeout=60)
    thread.join()
    assert flag.tolist() == [1, 1]


@pytest.mark.parametrize("how", ["launch", "check", "bench"])
def test_ctrl_c_stops_a_launch(how: str) -> None:
    flag = np.zeros(2, np.uint32)

    def interrupt() -> None:
        while not flag[1]:
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    # A shell starts background jobs with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        getattr(kernel("wait"), how)(flag, grid=1, timeout=60)
    signal.signal(signal.SIGINT, handler)
    assert caught.value.__context__ is None


def test_a_fault_in_machine_code_has_its_stack() -> None:
    in_header = wavejit.load(OBJECTS / "stacks.hsaco").kernel("in_header")
    with pytest.raises(wavejit.Fault) as caught:
        in_header.launch(np.zeros(1, np.int32), np.int32(9), grid=1)

    location = caught.value.location
    assert location is not None
    library, own = location.stack
    assert (library.function, own.function) == ("library_add", "in_header")
    assert location.origin == wavejit.Origin(own.file, own.line)


def test_a_timeout_is_a_fault() -> None:
    with pytest.raises(wavejit.Fault) as caught:
        kernel("wait").launch(np.zeros(2, np.uint32), grid=1, timeout=0.01)
    assert caught.value.kind == "timeout"


def test_the_command_starts_without_numpy_and_can_start_itself() -> None:
    code = "import sys, wavejit.__main__; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert subprocess.run([sys.executable, "-m", "wavejit", "fuzz", "--count", "3"]).returncode == 0


def test_a_device_takes_the_code_of_its_gpu() -> None:
    fill = wavejit.Device(gpu="gfx90a").load(OBJECTS / "several.bundle").kernel()
    out = np.zeros(3, np.int32)
    fill.launch(out, np.int32(4), grid=3)
    assert (fill.gpu, out.tolist()) == ("gfx90a", [4, 5, 6])
