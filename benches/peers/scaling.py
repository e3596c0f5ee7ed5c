#!/usr/bin/env python3
"""Times how long clang takes to compile ever longer kernels, and wavejit to compile the code objects."""

import json
import re
import tempfile
import time
from pathlib import Path

from compare import WAVEJIT, compile_for_gfx1201, output_of

# A gather, a divergent branch with a store, a divergent loop and some arithmetic.
STEP = """
    h = h * {odd}u + in[(h >> 7) & 1023];
    if (h & {bit}u) out[i] += h ^ {odd}u;
    for (uint k = h >> 30; k; k--) x = x * x * 0.25f + (float)(in[k] & {odd}u);
    h ^= as_uint(x) + (h >> 3);
"""
LAUNCH = "--grid 1024 --arg random:u32:1024 --arg zeros:u32:1024 --json".split()


def kernel(steps: int) -> str:
    body = "".join(STEP.format(odd=2 * step + 101, bit=1 << step % 32) for step in range(steps))
    head = "uint i = get_global_id(0), h = i; float x = 0;"
    return f"kernel void chain(global const uint *in, global uint *out) {{ {head} {body} out[i] += h; }}"


def measure(steps: int, folder: Path) -> str:
    source, assembly, code_object = folder / "chain.cl", folder / "chain.s", folder / "chain.hsaco"
    source.write_text(kernel(steps))
    compile_for_gfx1201(source, assembly, "-S")
    instructions = len(re.findall(r"^\t(s|v|global|scratch)_", assembly.read_text(), re.MULTILINE))
    start = time.perf_counter()
    compile_for_gfx1201(source, code_object)
    clang = time.perf_counter() - start
    ours = min(json.loads(output_of(WAVEJIT, "run", code_object, *LAUNCH))["compile_s"] for _ in range(3))
    return f"| {instructions:,} | {clang:.2f} | {ours:.3f} |"


def main() -> None:
    print("| Machine instructions | clang, s | wavejit, s |\n|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for steps in (16, 160):
            print(measure(steps, Path(folder)))


if __name__ == "__main__":
    main()
