#!/usr/bin/env bash
# Installs whichever of a group's Debian or Ubuntu packages are missing, saying so first.
#
#   scripts/install_packages.sh build|python|test|lint|sanitize|deb|proxy|browser|arm...
set -euo pipefail

# The server needs Boost 1.81, and Debian 12's default is older. Debian also has a clang-tidy that
# is several times faster.
boost=libboost-dev
tidy="clang-14 clang-tidy-14"
if grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then
  boost=libboost1.81-dev
  tidy="clang-22 clang-tidy-22"
fi

declare -rA PACKAGES=(
  [build]="g++ cmake ninja-build pkgconf ca-certificates libfmt-dev nlohmann-json3-dev libcli11-dev
           libcurl4-openssl-dev libssl-dev libpcre2-dev libutf8proc-dev libedit-dev libtomlplusplus-dev
           libhwloc-dev
           $boost"
  [python]="python3-dev python3-venv"
  [test]="libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev python3-venv tmux"
  [lint]="clang-format-14 $tidy"
  [sanitize]="clang-14 libclang-rt-14-dev"
  [deb]="dpkg-dev file"
  [proxy]="haproxy"
  [browser]="chromium"
  [arm]="g++-aarch64-linux-gnu qemu-user googletest"
)

wanted=()
for group in "$@"; do
  for package in ${PACKAGES[$group]}; do wanted+=("$package"); done
done

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt. Paceline needs its equivalents of: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $status == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
echo "Installing with apt-get: ${missing[*]}" >&2
# One unreachable source fails the update, and may not be a source of these packages.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
