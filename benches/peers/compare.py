#!/usr/bin/env python3
"""Times the kernels of benches/kernels on wavejit, PoCL and Intel's OpenCL runtime, and checks every output.

A time is the fastest launch, submission to completion, with the data in place and the kernel compiled.
The contestants take turns, so that a noisy spell hits them all.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import CASES, Case, make_case
from report import OURS, PEERS, Timing, chart, table

HERE = Path(__file__).resolve().parent
WAVEJIT = HERE.parents[1] / "target/release/wavejit"
INSTALLED = Path(os.environ.get("WAVEJIT_PEERS", Path.home() / ".cache/wavejit-peers"))


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, env=env, check=True).stdout


def time_peer(peer: str, name: str, runs: int) -> Timing:
    home = INSTALLED / peer.lower()
    env = os.environ | {
        "OCL_ICD_VENDORS": str(home / "etc/OpenCL/vendors"),
        "PATH": f"{home / 'bin'}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(home / "lib"),
        "POCL_KERNEL_CACHE": "0",
        "PYOPENCL_NO_CACHE": "1",
    }
    timing: Timing = json.loads(output_of(sys.executable, HERE / "opencl.py", name, str(runs), env=env))
    return timing


def time_wavejit(kernel: Path, case: Case, folder: Path, runs: int) -> Timing:
    launch = [
        "--grid",
        ",".join(map(str, case.grid)),
        "--workgroup",
        ",".join(map(str, case.workgroup)),
        "--json",
    ]
    for i, arg in enumerate(case.args):
        np.save(folder / f"in{i}.npy", arg)
        launch += [
            "--arg",
            str(folder / f"in{i}.npy") if arg.ndim else f"{arg.dtype.kind}{arg.itemsize * 8}:{arg}",
        ]
    output_of(WAVEJIT, "run", kernel, *launch, "--out", folder)
    if not case.accepts({i: np.load(folder / f"arg{i}.npy") for i in case.expected}):
        sys.exit(f"wrong output from {kernel.name}")
    timing: Timing = json.loads(output_of(WAVEJIT, "bench", kernel, *launch, "--runs", str(runs)))
    return timing


def compile_for_gfx1201(source: Path, code_object: Path, *flags: str) -> None:
    target = ["-cl-std=CL1.2", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1201", "-O2", "-w"]
    libraries = f"--rocm-device-lib-path={INSTALLED / 'device-libs/lib/amdgcn/bitcode'}"
    output_of("clang-22", *target, *flags, libraries, source, "-o", code_object)


def measure(name: str, folder: Path, rounds: int, runs: int) -> dict[str, Timing]:
    code_object, case = folder / f"{name}.hsaco", make_case(name)
    compile_for_gfx1201(HERE / f"kernels/{name}.cl", code_object)
    kernels = dict(zip(OURS, [HERE.parent / f"kernels/{name}.sfir", code_object], strict=True))
    turns = [
        {peer: time_peer(peer, name, runs) for peer in PEERS}
        | {who: time_wavejit(kernel, case, folder, runs) for who, kernel in kernels.items()}
        for _ in range(rounds)
    ]
    return {
        who: {key: min(turn[who][key] for turn in turns) for key in ("min_s", "compile_s")}
        for who in turns[0]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help="kernels to run (default: all)")
    parser.add_argument("--runs", type=int, default=20, help="launches in each turn")
    parser.add_argument("--rounds", type=int, default=2, help="turns for each contestant")
    parser.add_argument("--chart", type=Path, help="write a chart here, as SVG")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = {name: measure(name, Path(folder), options.rounds, options.runs) for name in options.names}
    print(table(results))
    if options.chart:
        options.chart.write_text(chart(results))


if __name__ == "__main__":
    main()
