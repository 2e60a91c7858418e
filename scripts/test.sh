#!/usr/bin/env bash
# Installs what is missing, as scripts/build.sh does, builds everything and runs every test.
#
# Usage: scripts/test.sh [the options of scripts/build.sh]
set -euo pipefail
source "$(dirname "$0")/lib/common.sh"
source "$(dirname "$0")/lib/conda.sh"

case ${1:-} in -h | --help) print_help && exit ;; esac

"$root/scripts/build.sh" --tests "$@"
if uses_conda; then
  activate_conda
else
  # For the tests of scripts/get_coco.sh, scripts/bundle.sh and the packages, and for tests/peers.
  install_packages curl dpkg-dev file git patchelf python3-dev python3-venv unzip zip
fi

# For tests/peers and tests/python. Those that cannot have what they need report "skipped".
install_packages 'chromium|chromium-browser'
venv=$build/test-venv
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv" || true
install_requirements() {
  "$venv/bin/pip" install --quiet --no-compile --requirement "$root/$1" ||
    say "pip could not install $1"
}
install_requirements tests/requirements.txt
if [[ -n ${LIMN_TEST_DOWNLOADS:-} ]]; then
  install_requirements tests/requirements-torch.txt
  if has_command micromamba && [[ ! -x $build/llama.cpp/bin/llama-server ]]; then
    micromamba create --quiet --yes --prefix "$build/llama.cpp" --channel conda-forge \
      'llama.cpp=*=cpu*' || say "micromamba could not install llama.cpp"
  fi
  PATH=$PATH:$build/llama.cpp/bin
fi

step "Building the wheel"
# With the same compiler, options and depth of folder, a compiler cache has every object already.
CXX=$(cached CMAKE_CXX_COMPILER)
CMAKE_ARGS=
for option in "$@"; do
  if [[ $option == -D* ]]; then CMAKE_ARGS+=" $option"; fi
done
export CXX CMAKE_ARGS
rm -rf "$build/wheel"
if "$venv/bin/python" -m pip wheel --quiet --no-build-isolation --wheel-dir "$build/wheel" \
  --config-settings "build-dir=$build-wheel" "$root"; then
  "$venv/bin/pip" install --quiet --force-reinstall "$build"/wheel/*.whl
else
  say "pip could not build the wheel, so the tests of the Python package will fail"
fi

step "Testing"
# Tests that train use every core each. Side by side, their idle threads must sleep and not spin.
export OMP_WAIT_POLICY=${OMP_WAIT_POLICY:-passive}
ctest --test-dir "$build" --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" --output-on-failure \
  --no-tests=error --output-junit "$build/tests.xml"
