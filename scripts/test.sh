#!/usr/bin/env bash
# Installs the system packages that are missing, builds everything and runs every test.
#
# Usage: scripts/test.sh [the options of scripts/build.sh]
set -euo pipefail
source "$(dirname "$0")/lib/common.sh"

case ${1:-} in -h | --help) print_help && exit ;; esac

# For the tests of scripts/get_coco.sh, scripts/bundle.sh and the packages.
install_packages curl dpkg-dev file patchelf unzip zip
"$root/scripts/build.sh" --tests "$@"

# For tests/peers. Those that cannot have what they need report "skipped".
install_packages python3-venv 'chromium|chromium-browser'
venv=$build/test-venv
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv" || true
"$venv/bin/pip" install --quiet --requirement "$root/tests/peers/requirements.txt" ||
  say "pip could not install tests/peers/requirements.txt"

step "Testing"
# Tests that train use every core each. Side by side, their idle threads must sleep and not spin.
export OMP_WAIT_POLICY=${OMP_WAIT_POLICY:-passive}
ctest --test-dir "$build" --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" --output-on-failure \
  --no-tests=error
