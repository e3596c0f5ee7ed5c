"""Times one kernel on the first OpenCL platform, and prints the figures as JSON: opencl.py NAME RUNS."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl
from cases import make_case


def main(name: str, runs: int) -> None:
    case = make_case(name)
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    copy = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    args = [cl.Buffer(context, copy, hostbuf=arg) if arg.ndim else arg for arg in case.args]
    source = (Path(__file__).parent / f"kernels/{name}.cl").read_text()

    def launch() -> float:
        start = time.perf_counter()
        cl.enqueue_nd_range_kernel(queue, kernel, case.grid, case.workgroup).wait()
        return time.perf_counter() - start

    start = time.perf_counter()
    kernel = cl.Kernel(cl.Program(context, source).build(), name)
    kernel.set_args(*args)
    launch()  # PoCL finishes compiling at the first launch.
    first = time.perf_counter() - start
    outputs = {i: np.empty_like(case.args[i]) for i in case.expected}
    for i, array in outputs.items():
        cl.enqueue_copy(queue, array, args[i])
    if not case.accepts(outputs):
        sys.exit("wrong output")
    best = min(launch() for _ in range(runs))
    print(json.dumps({"compile_s": first - best, "min_s": best}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
