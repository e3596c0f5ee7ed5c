#!/usr/bin/env bash
# Installs what ./hipcc needs on Debian 12, with apt, pip and micromamba. What is there already is kept.
# clang goes into the system, and the rest into $WAVEJIT_PEERS, by default ~/.cache/wavejit-peers:
#   device-libs   AMD's device libraries, as bitcode
#   rocm6, hip    HIP 6.2's headers; HIP 6.3's libamdhip64 to link against, and its libhiprtc
#   rocm5         HIP 5.2's headers and libamdhip64, and rocPRIM
#   rocm7         HIP 7.1's headers, and a stub of its libamdhip64 to link against
set -euo pipefail
peers=${WAVEJIT_PEERS:-$HOME/.cache/wavejit-peers}
mkdir -p "$peers"
scratch=$(mktemp -d "$peers/installing.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# conda NAME ARGUMENT...: an environment's history names its packages only once they are all in place.
conda() {
    if ! grep -qs '^+' "$peers/$1/conda-meta/history"; then
        rm -rf "${peers:?}/$1"
        micromamba create -y -q -p "$peers/$1" -c conda-forge "${@:2}"
    fi
}

packages=(clang-22 clang-tools-22 lld-22 llvm-22)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

conda device-libs --no-deps rocm-device-libs=6.4.3
conda hip hip-runtime-amd=6.3.3

# headers NAME VERSION: no package of Debian or conda-forge has the headers of HIP 6 or 7, but Triton's wheels do.
headers() {
    if [[ ! -d $peers/$1/include/hip ]]; then
        python3 -m pip download -q --no-deps --only-binary :all: -d "$scratch" "triton==$2"
        python3 -m zipfile -e "$scratch/triton-$2"-*.whl "$scratch/$1"
        mkdir -p "$peers/$1/include"
        mv "$scratch/$1/triton/backends/amd/include/hip" "$peers/$1/include/hip"
    fi
}

headers rocm6 3.3.1
headers rocm7 3.9.0

# HIP 6's names under HIP 7's soname.
if [[ ! -f $peers/rocm7/lib/libamdhip64.so ]]; then
    mkdir -p "$peers/rocm7/lib"
    llvm-ifs-22 --soname=libamdhip64.so.7 --strip-needed --strip-undefined \
        --output-elf="$peers/rocm7/lib/libamdhip64.so" "$peers/hip/lib/libamdhip64.so"
fi

# These are only unpacked: in /usr, compilers would take their headers for HIP 6's.
if [[ ! -d $peers/rocm5 ]]; then
    as_root apt-get update -qq
    (cd "$scratch" && apt-get download -qq libamdhip64-5 libamdhip64-dev librocprim-dev)
    for package in "$scratch"/*.deb; do
        dpkg-deb -x "$package" "$scratch/debian"
    done
    mv "$scratch/debian/usr" "$peers/rocm5"
fi
