#!/usr/bin/env bash
# Installs the system packages that are missing, and builds build/limn. Where apt cannot supply them
# and the system has no others that will do, they come from conda-forge, into the build folder.
#
# Usage: scripts/build.sh [--with-cuda] [--tests] [-DNAME=VALUE]...
#
#   --with-cuda   Build with NVIDIA's CUDA, cuDNN and NCCL wheels, installed under the build folder.
#                 A machine with an NVIDIA driver and no toolkit gets them without asking.
#   --tests       Build the test programs too.
#   -DNAME=VALUE  Goes to CMake, which remembers it. For example, -DLIMN_CUDA=OFF.
#
# LIMN_BUILD_DIR chooses another build folder, CMAKE_BUILD_PARALLEL_LEVEL the number of jobs.
set -euo pipefail
source "$(dirname "$0")/lib/common.sh"
source "$(dirname "$0")/lib/conda.sh"
source "$(dirname "$0")/lib/cuda.sh"

packages=(
  build-essential ca-certificates cmake ninja-build 'pkg-config|pkgconf'
  libcli11-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev' libfmt-dev libgif-dev libhdf5-dev
  libcsv-dev libhwy-dev libjpeg-dev liblzf-dev libpcre2-dev libpng-dev libspdlog-dev libssl-dev
  libtomlplusplus-dev libutf8proc-dev libwebp-dev libxxhash-dev nlohmann-json3-dev
  libexif-dev libheif-dev liblcms2-dev libprotozero-dev libsentencepiece-dev libtiff-dev zlib1g-dev
  libpugixml-dev
  # oneDNN's CMake package requires OpenCL, which its Debian package only recommends.
  libdnnl-dev ocl-icd-opencl-dev
  # For pip install and scripts/bundle.sh.
  patchelf
  # For the tests and the emulated CUDA module.
  libboost-context-dev libgmock-dev libgtest-dev librapidcheck-dev
)
wheels=$build/cuda-wheels
toolkit=$wheels/nvidia/cu13
with_cuda=false
with_tests=false
cmake_flags=()

for argument in "$@"; do
  case $argument in
    --with-cuda) with_cuda=true ;;
    --tests) with_tests=true ;;
    -D?*) cmake_flags+=("$argument") ;;
    -h | --help) print_help && exit ;;
    *) usage_error "there is no option '$argument'" ;;
  esac
done

uses_wheels() { [[ $(cached CUDAToolkit_ROOT) == "$toolkit" ]]; }
has_cuda() { [[ $(cmake --build "$build" --target help) == *limn_cuda_emulated* ]]; }

configure() {
  # Given this way, the generator yields to that of a folder which is already configured.
  if has_command ninja; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  cmake -S "$root" -B "$build" -DLIMN_TESTS=ON "$@" "${cmake_flags[@]}" >&2
}

configure_with_wheels() {
  if ! uses_wheels; then
    # CMake cannot change a compiler, or forget libraries, that it has once found.
    rm -rf "$build/CMakeCache.txt" "$build/CMakeFiles"
  fi
  configure -DLIMN_CUDA=ON -DCMAKE_CUDA_COMPILER="$toolkit/bin/nvcc" \
    -DCUDAToolkit_ROOT="$toolkit" -DCUDNN_ROOT="$wheels/nvidia/cudnn"
}

# CMake is the judge of whether the machine's own toolkit and cuDNN will do.
needs_wheels() {
  [[ $(cached LIMN_CUDA) == AUTO ]] && ((${driver:-0} >= oldest_driver)) && ! has_cuda
}

has_old_driver() { [[ -n $driver ]] && ((driver < oldest_driver)); }

# A compiler takes up to 1.5 GB, which many cores beside little memory cannot all have.
job_count() {
  awk -v cores="$(nproc)" '/^MemAvailable/ {
    jobs = int($2 / 1.5e6); print jobs < 1 ? 1 : jobs < cores ? jobs : cores }' /proc/meminfo
}

warn_no_cuda() {
  local rule='================================================================================'
  say "" "$rule" "limn was built WITHOUT CUDA, so it will train on the CPU only."
  if [[ $(cached LIMN_CUDA) != AUTO ]]; then
    say "LIMN_CUDA is $(cached LIMN_CUDA) in this build folder; -DLIMN_CUDA=AUTO undoes that."
  fi
  if has_old_driver; then
    say "$(old_driver_advice "$driver")"
  else
    say "To use an NVIDIA GPU, run: scripts/build.sh --with-cuda"
  fi
  say "docs/install.md has the details." "$rule"
}

# A cluster's modules or an active conda environment may supply what apt does not.
system_will_do() {
  has_command cmake || return
  # A folder that has been built keeps the libraries that it was built with.
  if [[ -x $build/limn && -e $build/CMakeCache.txt ]]; then return 0; fi
  local generator=()
  if has_command ninja; then generator=(-G Ninja); fi
  rm -rf "$build/probe"
  mkdir -p "$build"
  cmake -S "$root/scripts/lib/probe" -B "$build/probe" "${generator[@]}" -DLIMN_TESTS=ON \
    "${cmake_flags[@]}" &>"$build/probe.log" && return
  say "The system's own compiler or libraries will not do; $build/probe.log says why."
  return 1
}

# A cluster's own MPI knows its network and its scheduler.
has_command mpicc || packages+=(libopenmpi-dev openmpi-bin)
if uses_conda || ! { try_to_install "${packages[@]}" || system_will_do; }; then
  install_conda
  activate_conda
fi
driver=$(driver_version)
# A folder that was built with the wheels keeps up with their pinned versions.
if uses_wheels && [[ $(cached LIMN_CUDA) == ON ]]; then with_cuda=true; fi

step "Configuring $build"
if $with_cuda; then
  if has_old_driver; then say "$(old_driver_advice "$driver")"; fi
  install_wheels "$wheels" || die "pip could not install NVIDIA's wheels; check its message above"
  configure_with_wheels
else
  configure
  if needs_wheels && install_wheels "$wheels"; then configure_with_wheels; fi
fi

targets=(limn)
if has_cuda; then targets+=(limn_cuda limn_cuda_emulated); fi
if $with_tests; then targets=(all); fi
step "Building ${targets[*]}"
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" \
  --target "${targets[@]}" >&2
step "Built $build/limn"
has_cuda || warn_no_cuda
