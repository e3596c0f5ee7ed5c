#!/usr/bin/env bash
# Installs what compare.py needs, on Debian with micromamba: the two OpenCL runtimes and a gfx1201 compiler.
set -euo pipefail
peers=${WAVEJIT_PEERS:-$HOME/.cache/wavejit-peers}
command -v clang-22 >/dev/null || { apt-get update && apt-get install -y clang-22 lld-22; }
conda() { [[ -d $peers/$1 ]] || micromamba create -y -q -p "$peers/$1" -c conda-forge "${@:2}"; }
conda pocl pocl-cpu=7.1
conda intel intel-opencl-rt
conda device-libs --no-deps rocm-device-libs=6.4.3
python3 -m pip install -q numpy pyopencl
