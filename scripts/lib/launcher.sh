#!/bin/sh
# In a bundle, starts the program in lib/ that has this file's name.
self=$(readlink -f "$0")
top=$(cd "${self%/build/*}" && pwd)
program=$top/lib/${self##*/}
export LIMN_CUDA_MODULE="${LIMN_CUDA_MODULE:-$top/lib/liblimn-cuda.so}"
if [ -e "$top/lib/liblimn-mpi.so" ]; then
  export LIMN_MPI_MODULE="${LIMN_MPI_MODULE:-$top/lib/liblimn-mpi.so}"
fi

# The machine's own C library is the one that its driver and tools expect, so the bundled one is
# used only where that is too old.
read -r built <"$top/glibc/version"
found=$(getconf GNU_LIBC_VERSION 2>/dev/null)
if [ "$(printf '%s\n' "$built" "$found" | sort -V | head -n 1)" = "$built" ]; then
  exec "$program" "$@"
fi
exec "$top/glibc/ld.so" --library-path "$top/glibc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \
  "$program" "$@"
