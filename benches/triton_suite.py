#!/usr/bin/env python3
"""Times a pytest suite on wavejit and on Triton's interpreter, and prints the table of docs/triton.md.

Run it with a Python that has PyTorch, Triton and pytest. Each time is that of the whole process.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def seconds(command: list[str], **variables: str) -> float:
    start = time.perf_counter()
    result = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - start


def one_round(wavejit: str, suite: str) -> dict[str, float]:
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", suite]
    plain, checked = [wavejit, "exec", "--", *pytest], [wavejit, "exec", "--check", "--", *pytest]

    # The first run on wavejit fills the cache for the others.
    with tempfile.TemporaryDirectory() as cache:
        return {
            "Only importing and collecting the tests": seconds([*pytest, "--collect-only"]),
            "Triton's interpreter, which compiles nothing": seconds(pytest, TRITON_INTERPRET="1"),
            "wavejit, with Triton's cache empty": seconds(plain, TRITON_CACHE_DIR=cache),
            "wavejit, with Triton's cache full": seconds(plain, TRITON_CACHE_DIR=cache),
            "wavejit with `--check`, and the cache full": seconds(checked, TRITON_CACHE_DIR=cache),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wavejit", default=str(ROOT / "target/release/wavejit"), metavar="BINARY")
    parser.add_argument("--suite", default=str(ROOT / "examples/test_triton.py"), metavar="FILE")
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many is shown")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    rounds = [one_round(args.wavejit, args.suite) for _ in range(args.rounds)]
    print("| Run | Seconds |\n|---|--:|")
    for name in rounds[0]:
        print(f"| {name} | {statistics.median(times[name] for times in rounds):.1f} |")


if __name__ == "__main__":
    main()
