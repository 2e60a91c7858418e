# shellcheck shell=bash
# What the scripts share. Source it; it runs nothing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034  # Read by the scripts that source this file.
build=$(realpath -m "${LIMN_BUILD_DIR:-$root/build}")

say() { printf '%s\n' "$@" >&2; }
step() { say "==> $*"; }

die() {
  say "${0##*/}: $*"
  exit 1
}

# Prints the comment at the top of the running script.
print_help() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

usage_error() {
  say "${0##*/}: $*; see $0 --help"
  exit 2
}

has_command() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Prints a variable of the build folder's CMake cache.
cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt" 2>/dev/null || true; }

# "a|b" is satisfied by either package.
has_package() {
  local choices
  IFS='|' read -ra choices <<<"$1"
  [[ $(dpkg-query -W -f '[${db:Status-Status}]' "${choices[@]}" 2>/dev/null) == *'[installed]'* ]]
}

# Prints, one a line, those of these Debian packages that are not installed.
missing_packages() {
  local package
  for package in "$@"; do
    has_package "$package" || echo "${package%%|*}"
  done
}

# Installs whichever of these Debian packages are missing. Where it cannot, it says why and fails.
try_to_install() {
  if ! has_command apt-get; then
    say "This system has no apt, so it is not known whether it has its equivalents of:" "  ${*%%|*}"
    return 1
  fi
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0

  step "Installing ${missing[*]}"
  if ! as_root true 2>/dev/null; then
    say "Only root can install them, with:" "  apt-get install ${missing[*]}"
    return 1
  fi
  # One unreachable source fails the update, yet the others may have all that is needed.
  as_root apt-get update -qq >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=120 "${missing[@]}" >&2 && return
  say "apt could not install them, for the reason that it gives above."
  return 1
}

# The same, but it goes on in any case, because conda or a cluster's modules may well supply them.
install_packages() { try_to_install "$@" || true; }

# The commit that this checkout or bundle holds.
describe_commit() {
  cat "$root/COMMIT" 2>/dev/null || git -C "$root" describe --always --dirty --abbrev=12 2>/dev/null ||
    echo unknown
}
