#!/usr/bin/env bash
# Rebuilds objects/ from sources/, and the bytes that end each line of encodings.txt and cases.txt.
# Needs clang, lld and the LLVM tools, version 22. The tests need none of them.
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
  compile probe.s probe.hsaco
  compile probe.s probe-light.hsaco -Wa,-defsym,LIGHT=1
  for version in 4 5 6; do
    compile launch.cl "launch-v$version.hsaco" -mcode-object-version=$version -DVERSION=$version
  done
  compile programs.cl programs.hsaco -gline-tables-only
  compile programs.cl programs-O0.hsaco -O0
  compile division.cl division.hsaco -cl-fp32-correctly-rounded-divide-sqrt
  compile division.cl division-flush.hsaco -cl-fp32-correctly-rounded-divide-sqrt -cl-denorms-are-zero
  compile lifetime.c lifetime.hsaco
  compile refused.cl refused.hsaco -Wl,--unresolved-symbols=ignore-all
  compile division.cl wave64.hsaco -mwavefrontsize64
  compile division.cl gfx1100.hsaco -mcpu=gfx1100
  compile division.cl unlinked.o -c
}

# assemble FILE: a line starts with instructions, and its bytes follow " = ".
assemble() {
  local line code halves
  while IFS= read -r line; do
    [[ -z $line || $line == \#* ]] && echo "$line" && continue
    line=${line%% = *} code=${line%% / *} halves=-
    [[ $code =~ v[0-9]+\.[lh] ]] && halves=+
    tr ';' '\n' <<<"$code" |
      llvm-mc-22 -triple=amdgcn -mcpu=gfx1201 -mattr=${halves}real-true16 -filetype=obj -o "$scratch/code.o"
    llvm-objcopy-22 -O binary -j .text "$scratch/code.o" "$scratch/code"
    echo "$line =$(od -An -v -tx4 -w4096 "$scratch/code")"
  done <"$1" >"$scratch/lines"
  cp "$scratch/lines" "$1"
}

for part in "${@:-objects encodings cases}"; do
  for name in $part; do
    if [[ $name == objects ]]; then objects; else assemble "$name.txt"; fi
  done
done
