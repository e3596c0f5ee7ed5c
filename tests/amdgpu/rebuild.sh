#!/usr/bin/env bash
# Rebuilds objects/ from sources/, and the bytes that end each line of the listings.
# Usage: rebuild.sh [objects] [calls] [stacks] [hip] [host_calls] [targets] [linked] [triton] [products] [known] [encodings] [cases] [cases-corners] [cases64]
#   [cases-gfx942] [cases-gfx90a] [cases-gfx11-64]
# Needs clang, lld and the LLVM tools, version 22. `hip` also needs HIP 5.2's headers under /usr, and the directory of
# ROCm's device libraries in $DEVICE_LIBS; `linked` needs only those.
# `host_calls`, `gfx9` and `memory` need those libraries, and a ROCm 6.2 or later in $ROCM.
# `triton` needs Triton 3.9 in $PYTHON. The tests need none of them.
# For the other GPUs there are also [gfx9] [known_gfx9] [encodings-gfx90a] [encodings-gfx942] [encodings-gfx11].
# The tests of memory have [memory] [memory-gfx942] [cases-cells-gfx90a] [cases-cells-gfx942] [cases-cells-gfx11].
# Those of missing waits have [hazards], those of missing fences [ordering], those of variables and group arguments
# [overruns], and those of undefined values [uses].
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# compile SOURCE OBJECT [FLAGS]
compile() {
  local language=()
  [[ $1 == *.cl ]] && language=(-cl-std=CL2.0)
  clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx1201 -O2 -nogpulib -fno-ident -w "${language[@]}" \
    -fdebug-compilation-dir=. "sources/$1" -o "objects/$2" "${@:3}"
  chmod -x "objects/$2"
}

objects() {
  compile probe.S probe.hsaco -DLANES=32
  compile probe.S probe-light.hsaco -DLANES=32 -Wa,-defsym,LIGHT=1
  compile probe.S probe64.hsaco -DLANES=64 -mwavefrontsize64
  for gpu in gfx90a gfx942 gfx1151; do
    compile probe-older.S probe-$gpu.hsaco -mcpu=$gpu -mwavefrontsize64
  done
  for version in 4 5 6; do
    compile launch.cl "launch-v$version.hsaco" -mcode-object-version=$version -DVERSION=$version
  done
  compile programs.cl programs.hsaco -gline-tables-only
  compile programs.cl programs-O0.hsaco -O0
  compile atomics.cl atomics.hsaco
  compile atomics.cl atomics-O0.hsaco -O0
  compile benchmarks.cl benchmarks.hsaco -cl-uniform-work-group-size
  compile division.cl division.hsaco -cl-fp32-correctly-rounded-divide-sqrt
  compile division.cl division-flush.hsaco -cl-fp32-correctly-rounded-divide-sqrt -cl-denorms-are-zero
  compile lifetime.c lifetime.hsaco
  compile runtime.cl runtime.hsaco -gline-tables-only -fvisibility=protected
  compile refused.cl refused.hsaco -Wl,--unresolved-symbols=ignore-all
  compile division.cl wave64.hsaco -cl-fp32-correctly-rounded-divide-sqrt -mwavefrontsize64
  compile division.cl unlinked.o -c
}

calls() {
  local common=(-std=c++17 -fno-rtti -fno-exceptions -gline-tables-only)
  compile calls.cpp calls.hsaco "${common[@]}"
  compile calls.cpp calls-O0.hsaco "${common[@]}" -O0
  compile calls.cpp calls-64.hsaco "${common[@]}" -mwavefrontsize64
}

stacks() {
  local common=(-std=c++17 -fno-rtti -fno-exceptions -gline-tables-only)
  compile stacks.cpp stacks.hsaco "${common[@]}"
  compile stacks.cpp stacks-O0-gfx942.hsaco "${common[@]}" -mcpu=gfx942 -O0
}

# compile_hip SOURCE OBJECT LANES [FLAGS]
compile_hip() {
  local wave=-mno-wavefrontsize64
  [[ $3 == 64 ]] && wave=-mwavefrontsize64
  clang++-22 -x hip -O3 -fno-ident -w -cuid="$1" -ffile-compilation-dir=. -ffile-prefix-map=/usr=system --rocm-path=/usr \
    --rocm-device-lib-path="$DEVICE_LIBS" -include sources/old-headers.h -D__AMDGCN_WAVEFRONT_SIZE="$3" $wave \
    "sources/$1" -o "objects/$2" "${@:4}"
  chmod -x "objects/$2"
}

hip() {
  local bundle=(--offload-device-only --offload-arch=gfx1201)
  compile_hip programs.hip hip-O3-32.hsaco 32 "${bundle[@]}" --no-gpu-bundle-output
  compile_hip programs.hip hip-O3-64.hsaco 64 "${bundle[@]}" --no-gpu-bundle-output
  compile_hip programs.hip hip-O0-32.bundle 32 "${bundle[@]}" --offload-compress -O0
  compile_hip programs.hip hip-O0-64.bundle 64 "${bundle[@]}" --offload-compress -O0
  compile_hip services.hip hostcall.bundle 32 "${bundle[@]}" --offload-compress -gline-tables-only
  compile_hip services.hip buffered.bundle 32 "${bundle[@]}" --offload-compress -mprintf-kind=buffered
  compile_hip services.hip buffered-O0.bundle 32 "${bundle[@]}" --offload-compress -mprintf-kind=buffered -O0 \
    -gline-tables-only
  compile_hip fill.hip gfx1200.bundle 32 --offload-device-only --offload-arch=gfx1100,gfx1200
  compile_hip fill.hip generic.bundle 32 --offload-device-only --offload-arch=gfx12-generic --offload-compress
  compile_hip fill.hip host.o 32 -c -fPIC --offload-arch=gfx1200,gfx1201
  compile_hip programs.hip second.o 32 -c -fPIC --offload-arch=gfx1201 --offload-compress
  ld.lld-22 -shared -s objects/second.o objects/host.o -o objects/host.so
  chmod -x objects/host.so
  rm objects/second.o
  clang-22 -cl-std=CL1.2 --target=amdgcn-amd-amdhsa -mcpu=gfx1201 -O2 -fno-ident -w -s \
    --rocm-device-lib-path="$DEVICE_LIBS" -Xclang -mlink-builtin-bitcode-postopt sources/printf.cl -o objects/printf.hsaco
  chmod -x objects/printf.hsaco
}

# Some of the objects above again, for the data-centre GPUs.
gfx9() {
  local preload=(-mllvm -amdgpu-kernarg-preload-count=16)
  compile launch.cl launch-v4-gfx90a.hsaco -mcpu=gfx90a:xnack- -mcode-object-version=4 -DVERSION=4
  compile launch.cl launch-v5-gfx942.hsaco -mcpu=gfx942:sramecc+:xnack+ -mcode-object-version=5 -DVERSION=5
  compile launch.cl preload-gfx90a.hsaco -mcpu=gfx90a -DVERSION=6 "${preload[@]}"
  compile launch.cl preload-gfx942.hsaco -mcpu=gfx942 -DVERSION=6 "${preload[@]}"
  compile programs.cl programs-gfx942.hsaco -mcpu=gfx942
  compile programs.cl programs-O0-gfx90a.hsaco -mcpu=gfx90a -O0

  local common=(-std=c++17 -fno-rtti -fno-exceptions -gline-tables-only)
  compile calls.cpp calls-gfx90a.hsaco "${common[@]}" -mcpu=gfx90a
  compile calls.cpp calls-O0-gfx942.hsaco "${common[@]}" -mcpu=gfx942 -O0

  local target
  for target in gfx942-O2 gfx90a-O0; do
    clang++-22 -x hip "-${target#*-}" -fno-ident -w -cuid=printing --rocm-path="$ROCM" --hip-version=6.2.41134 \
      --rocm-device-lib-path="$DEVICE_LIBS" -isystem "$ROCM/include" -D__AMDGCN_WAVEFRONT_SIZE=64 \
      --offload-device-only --offload-arch="${target%-*}" --offload-compress \
      sources/printing.hip -o objects/printing-$target.bundle
  done
}

# These headers refuse to be told of waves of 64, and nothing in the sources asks them the size.
host_calls() {
  local source level wave
  for source in printing heap waiting; do
    for level in O0 O2; do
      wave=-mno-wavefrontsize64
      [[ $level == O0 ]] && wave=-mwavefrontsize64
      clang++-22 -x hip -$level $wave -fno-ident -w -cuid=$source --rocm-path="$ROCM" --hip-version=6.2.41134 \
        --rocm-device-lib-path="$DEVICE_LIBS" -isystem "$ROCM/include" -D__AMDGCN_WAVEFRONT_SIZE=32 \
        --offload-device-only --offload-arch=gfx1201 --offload-compress \
        sources/$source.hip -o objects/$source-$level.bundle
    done
  done
}

# Files to choose a GPU from, and those for GPUs whose code does not run.
targets() {
  local bundle=(-x hip -O2 -fno-ident -nogpuinc -nogpulib -cuid=targets --offload-device-only --offload-compress)
  clang++-22 "${bundle[@]}" sources/targets.hip -o objects/others.bundle --offload-arch=gfx1030,gfx906
  clang++-22 "${bundle[@]}" sources/targets.hip -o objects/several.bundle \
    --offload-arch=gfx90a,gfx942:xnack+,gfx942:xnack-,gfx1100,gfx11-generic
  compile division.cl gfx1030.hsaco -mcpu=gfx1030 -s
}

# What the tests of memory and of the checker run.
memory() {
  local gpu lanes
  for gpu in gfx90a gfx942 gfx1151; do
    compile probe-cells.S probe-cells-$gpu.hsaco -mcpu=$gpu -mwavefrontsize64
  done
  compile bugs.cl bugs.hsaco -gline-tables-only -DLANES=32
  for gpu in gfx90a gfx942 gfx1100; do
    lanes=32
    [[ $gpu == gfx9* ]] && lanes=64
    compile bugs.cl bugs-$gpu.hsaco -gline-tables-only -mcpu=$gpu -DLANES=$lanes
    clang++-22 -x hip -O2 -fno-ident -w -cuid=waiting --rocm-path="$ROCM" --hip-version=6.2.41134 \
      --rocm-device-lib-path="$DEVICE_LIBS" -isystem "$ROCM/include" -D__AMDGCN_WAVEFRONT_SIZE=$lanes \
      --offload-device-only --offload-arch=$gpu --offload-compress sources/waiting.hip -o objects/waiting-$gpu.bundle
  done
}

# Missing waits and undeclared registers, and compiled code to take waits out of.
hazards() {
  local gpu
  for gpu in gfx1201 gfx1100 gfx942 gfx90a; do
    compile hazards.S hazards-$gpu.hsaco -mcpu=$gpu -s
    compile gather.c gather-$gpu.hsaco -mcpu=$gpu -s
  done
}

uses() {
  compile uses.cl uses.hsaco -gline-tables-only
  compile uses.cl uses-gfx942.hsaco -gline-tables-only -mcpu=gfx942
  compile uses.cl uses-gfx1100.hsaco -gline-tables-only -mcpu=gfx1100 -mwavefrontsize64 -O3
  compile uses.cl uses-O0-gfx90a.hsaco -gline-tables-only -mcpu=gfx90a -O0
}

overruns() {
  compile overruns.cl overruns.hsaco -gline-tables-only
  compile overruns.cl overruns-gfx942.hsaco -gline-tables-only -mcpu=gfx942
  compile overruns.cl overruns-O0-gfx90a.hsaco -gline-tables-only -mcpu=gfx90a -O0
  compile overruns.cl overruns-got-gfx1100.hsaco -gline-tables-only -mcpu=gfx1100 -fvisibility=default
}

# Each generation, and each mode in which a workgroup can lie on the caches.
ordering() {
  local gpu common=(-gline-tables-only -fvisibility=hidden -ffunction-sections -Wl,--gc-sections)
  for gpu in gfx1201 gfx1100 gfx942 gfx90a; do
    compile ordering.cl ordering-$gpu.hsaco -mcpu=$gpu "${common[@]}"
  done
  compile ordering.cl ordering-gfx1201-cu.hsaco -mcumode -mwavefrontsize64 "${common[@]}"
  compile ordering.cl ordering-O0.hsaco -O0 "${common[@]}"
}

# Between them these have each version, each size of wave, and a generic target.
gfx11() {
  compile launch.cl launch-v4-gfx11.hsaco -mcpu=gfx1100 -mcode-object-version=4 -DVERSION=4
  compile launch.cl launch-v5-gfx11.hsaco -mcpu=gfx1151 -mcode-object-version=5 -DVERSION=5 -mwavefrontsize64
  compile launch.cl launch-v6-gfx11.hsaco -mcpu=gfx11-generic -mcode-object-version=6 -DVERSION=6
  compile programs.cl programs-gfx11.hsaco -mcpu=gfx1100
  compile programs.cl programs-O0-gfx11.hsaco -mcpu=gfx1100 -O0 -mwavefrontsize64
}

# Objects with several metadata notes.
linked() {
  local common=(-O2 -fno-ident -w --rocm-device-lib-path="$DEVICE_LIBS")
  clang-22 -cl-std=CL1.2 --target=amdgcn-amd-amdhsa -mcpu=gfx1201 "${common[@]}" -s \
    -Xclang -mlink-builtin-bitcode-postopt sources/{first,second}.cl -o objects/linked.hsaco
  chmod -x objects/linked.hsaco
  clang++-22 -x hip --offload-arch=gfx1201 "${common[@]}" -nogpuinc -cuid=partitions -mprintf-kind=buffered \
    --offload-new-driver --offload-compress -c sources/partitions.hip -o objects/partitions.o
}

triton() {
  TRITON_CACHE_DIR=$scratch "${PYTHON:-python3}" sources/kernels.py objects
}

# The probes of matrix instructions, and the bytes of their listing, whose lines start with a GPU and a size of wave.
products() {
  local target files line code
  for target in gfx942-64 gfx90a-64 gfx{1100,1201}-{32,64}; do
    case $target in
      gfx942-*) files=(-DSUMS=v -DLEFT=v -DRIGHT=a) ;;
      gfx90a-*) files=(-DSUMS=a -DLEFT=a -DRIGHT=v) ;;
      *-64) files=(-D{SUMS,LEFT,RIGHT}=v -mwavefrontsize64) ;;
      *) files=(-D{SUMS,LEFT,RIGHT}=v) ;;
    esac
    compile products.S "products-$target.hsaco" -s -mcpu="${target%-*}" -DLANES="${target#*-}" "${files[@]}"
  done

  while IFS= read -r line; do
    [[ -z $line || $line == \#* ]] && echo "$line" && continue
    line=${line%% = *} target=${line%% *} code=${line#* }
    tr ';' '\n' <<<"${code%% / *}" |
      llvm-mc-22 -triple=amdgcn -mcpu="${target%-*}" -mattr=+wavefrontsize"${target#*-}" -filetype=obj -o "$scratch/code.o"
    llvm-objcopy-22 -O binary -j .text "$scratch/code.o" "$scratch/code"
    echo "$line =$(od -An -v -tx4 -w4096 "$scratch/code")"
  done <products/listing.txt >"$scratch/lines"
  cp "$scratch/lines" products/listing.txt
}

# sweep FIRST SHIFT COUNT REST...: the bytes of each opcode of one encoding, with each REST as its other dwords.
sweep() {
  local opcode rest dword
  for ((opcode = 0; opcode < $3; opcode++)); do
    for rest in "${@:4}"; do
      printf '['
      for dword in $(($1 | opcode << $2)) $rest; do
        printf ' %#x' $((dword & 255)) $((dword >> 8 & 255)) $((dword >> 16 & 255)) $((dword >> 24))
      done
      echo ']'
    done
  done
}

# mnemonics FLAGS: those that llvm-mc finds in the bytes on standard input.
mnemonics() {
  { llvm-mc-22 -triple=amdgcn "$@" --disassemble 2>/dev/null || true; } |
    awk '$1 ~ /^[a-z]/ { sub(/_e(32|64)$/, "", $1); print $1 }' | LC_ALL=C sort -u
}

# Every mnemonic that llvm-mc finds in the compute encodings.
known() {
  {
    sweep 0x80000000 23 128 "" 0xbf800000
    sweep 0xbe800000 8 256 ""
    sweep 0xbe800080 8 256 ""
    sweep 0xbf000000 16 256 ""
    sweep 0xf4000000 13 64 0 0xf8000000
    sweep 0x00000100 25 64 "" 0xbf800000
    sweep 0x7e000000 9 256 ""
    sweep 0x7e000100 9 256 ""
    sweep 0x7c000100 17 256 ""
    sweep 0xd4000000 16 1024 0 0x100 0x20100 0x4020100
    sweep 0xcc004000 16 128 0x1c020100 0x18020100
    sweep 0xd8000000 18 256 0
    for first in 0xec00007c 0xed00007c 0xee00007c 0xc400007c; do sweep $first 14 256 "0 0" "0x100000 0" "0x800000 0"; done
  } | mnemonics -mcpu=gfx1201 -mattr=+real-true16 >known-to-llvm.txt
}

known_gfx9() {
  local first gpu
  {
    sweep 0x80000000 23 128 "" 0xbf800000
    sweep 0xbe800000 8 256 ""
    sweep 0xbf000000 16 256 ""
    sweep 0xc0000000 18 256 0
    sweep 0x00000100 25 64 "" 0xbf800000
    sweep 0x7e000000 9 256 ""
    sweep 0x7e000100 9 256 ""
    sweep 0x7c000100 17 256 ""
    sweep 0xd0000000 16 1024 0 0x100 0x20100 0x4020100
    sweep 0xd3804000 16 128 0x1c020100 0x18020100 0x18000100
    for first in 0xd8000000 0xd8010000; do sweep $first 17 256 0; done
    for first in 0xdc000000 0xdc004000 0xdc008000 0xe0000000 0xe0010000; do sweep $first 18 128 0; done
    sweep 0xe8000000 15 16 0
  } >"$scratch/sweep"
  for gpu in gfx90a gfx942; do mnemonics -mcpu=$gpu <"$scratch/sweep" >known-to-llvm-$gpu.txt; done
}

known_gfx11() {
  local first
  {
    sweep 0x80000000 23 128 "" 0xbf800000
    for first in 0xbe800000 0xbe800080; do sweep $first 8 256 ""; done
    sweep 0xbf000000 16 256 ""
    sweep 0xf4000000 18 256 0
    sweep 0x00000100 25 64 "" 0xbf800000
    for first in 0x7e000000 0x7e000100; do sweep $first 9 256 ""; done
    sweep 0x7c000100 17 256 ""
    sweep 0xd4000000 16 1024 0 0x100 0x20100 0x4020100
    sweep 0xcc004000 16 128 0x1c020100 0x18020100
    for first in 0xd8000000 0xd8020000 0xe0000000 0xe0004000; do sweep $first 18 256 0; done
    for first in 0xdc000000 0xdc004000 0xdc010000 0xdc020000 0xdc024000; do sweep $first 18 128 0x7c0000; done
    sweep 0xe8000000 15 16 0
  } | mnemonics -mcpu=gfx1151 -mattr=+real-true16 >known-to-llvm-gfx11.txt
}

# assemble FILE: a line starts with instructions, and its bytes follow " = ". ONLY_NEW=1 keeps those there are.
# The file's name says which GPU it is for.
assemble() {
  local line code halves lanes=32 gpu=gfx1201
  case $1 in
    *gfx90a*) gpu=gfx90a lanes=64 ;;
    *gfx942*) gpu=gfx942 lanes=64 ;;
    *gfx11*) gpu=gfx1151 ;;
  esac
  [[ $1 == *64.txt ]] && lanes=64
  while IFS= read -r line; do
    [[ -z $line || $line == \#* ]] && echo "$line" && continue
    [[ -n ${ONLY_NEW:-} && $line == *" = "* ]] && echo "$line" && continue
    line=${line%% = *} code=${line%% / *} halves=-
    [[ $code =~ v[0-9]+\.[lh] ]] && halves=+
    tr ';' '\n' <<<"$code" |
      llvm-mc-22 -triple=amdgcn -mcpu=$gpu -mattr=${halves}real-true16,+wavefrontsize$lanes \
        -filetype=obj -o "$scratch/code.o"
    llvm-objcopy-22 -O binary -j .text "$scratch/code.o" "$scratch/code"
    echo "$line =$(od -An -v -tx4 -w4096 "$scratch/code")"
  done <"$1" >"$scratch/lines"
  cp "$scratch/lines" "$1"
}

others="gfx9 known_gfx9 encodings-gfx90a encodings-gfx942 encodings-gfx11 cases-gfx942 cases-gfx90a cases-gfx11-64"
others+=" memory memory-gfx942 cases-cells-gfx90a cases-cells-gfx942 cases-cells-gfx11"
others+=" gfx11 known_gfx11 hazards overruns uses ordering"

for part in "${@:-$others objects calls stacks hip host_calls targets linked triton products known encodings cases cases-corners cases64}"; do
  for name in $part; do
    if [[ -f $name.txt ]]; then assemble "$name.txt"; else "$name"; fi
  done
done
