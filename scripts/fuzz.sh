#!/usr/bin/env bash
# Runs limn's parsers under libFuzzer, with the address and undefined-behaviour sanitizers.
#
# Usage: scripts/fuzz.sh [SECONDS [TARGET]...]
#
#   SECONDS  For each target (default: 600). One runs on each core.
#   TARGET   A folder's name in data/fixtures/fuzz (default: all).
#
# build/fuzz keeps each target's corpus and log, and any input that fails.
set -euo pipefail
source "$(dirname "$0")/lib/common.sh"

case ${1:-} in -h | --help) print_help && exit ;; esac
seconds=${1:-600}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || usage_error "'$seconds' is not a number of seconds"
examples=$root/data/fixtures/fuzz
targets=("${@:2}")
((${#targets[@]} > 0)) || mapfile -t targets < <(ls "$examples")
for target in "${targets[@]}"; do
  [[ -d $examples/$target ]] || usage_error "there is no target '$target'"
done

install_packages clang-16 libclang-rt-16-dev libomp-16-dev
folder=$build/fuzz
cmake -S "$root" -B "$folder" -DLIMN_FUZZ=ON -DLIMN_CUDA=OFF -DCMAKE_CXX_COMPILER=clang++-16 \
  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS='-O1 -gline-tables-only' >&2
cmake --build "$folder" --target limn_fuzzer --parallel "$(nproc)" >&2

fuzz() {
  mkdir -p "$folder/corpus/$1"
  # limn's own warnings are silenced. An image at the limit takes 750 MB, and twice that to turn.
  if LIMN_FUZZ_TARGET=$1 "$folder/limn_fuzzer" -max_total_time="$seconds" -timeout=60 \
    -rss_limit_mb=6000 -close_fd_mask=2 -artifact_prefix="$folder/$1-" \
    "$folder/corpus/$1" "$examples/$1" >"$folder/$1.log" 2>&1; then
    echo "$1: $(grep '^Done' "$folder/$1.log")"
  else
    echo "$1 FAILED; see $folder/$1.log"
    return 1
  fi
}
export -f fuzz
export folder examples seconds
# shellcheck disable=SC2016  # The inner shell expands it.
printf '%s\n' "${targets[@]}" | xargs --max-procs "$(nproc)" --max-args 1 bash -c 'fuzz "$0"'
