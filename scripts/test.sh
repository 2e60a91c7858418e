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
  install_packages curl dpkg-dev file patchelf python3-venv unzip zip
fi

# For tests/peers. Those that cannot have what they need report "skipped".
install_packages 'chromium|chromium-browser'
venv=$build/test-venv
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv" || true
"$venv/bin/pip" install --quiet --requirement "$root/tests/peers/requirements.txt" ||
  say "pip could not install tests/peers/requirements.txt"

step "Testing"
# Tests that train use every core each. Side by side, their idle threads must sleep and not spin.
export OMP_WAIT_POLICY=${OMP_WAIT_POLICY:-passive}
ctest --test-dir "$build" --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" --output-on-failure \
  --no-tests=error --output-junit "$build/tests.xml"
