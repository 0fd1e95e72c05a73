# shellcheck shell=bash
# What the scripts in this folder share. Source it: it defines names, and does nothing else.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")

# What a program needs to link with the library, as `install_packages` takes it.
library_packages=(
  'libboost-context1.81-dev|libboost-context1.74-dev|libboost-context-dev'
  libssl-dev libibverbs-dev librdmacm-dev ibverbs-providers libxxhash-dev libnuma-dev
  liburing-dev libdw-dev prometheus-cpp-dev libfmt-dev libdpdk-dev libcurl4-openssl-dev libcivetweb-dev
  nlohmann-json3-dev liblz4-dev
)

# What the library and the pippin command are built with.
# shellcheck disable=SC2034
build_packages=(
  g++ meson ninja-build 'pkgconf|pkg-config' "${library_packages[@]}" libcli11-dev
  libtomlplusplus-dev liblzf-dev libfuse3-dev fuse3
)

# shellcheck disable=SC2034
peer_packages=(
  libabsl-dev libcuckoo-dev 'libboost-fiber1.81-dev|libboost-fiber1.74-dev|libboost-fiber-dev'
  libprotobuf-dev protobuf-compiler libgrpc++-dev protobuf-compiler-grpc capnproto libcapnp-dev
  flatbuffers-compiler libflatbuffers-dev
)

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

has() { command -v "$1" >/dev/null; }

# Usage: help_if_asked ARG...
# For -h or --help, prints the comment at the top of the script, and exits.
help_if_asked() {
  [[ ${1:-} == -h || ${1:-} == --help ]] || return 0
  sed -n '2,/^set/s/^# \?//p' "$0"
  exit 0
}

# Usage: missing_packages PACKAGE...
# Prints those that dpkg does not have, one a line. Of "a|b", either will do.
missing_packages() {
  local installed wanted name
  # shellcheck disable=SC2016
  installed=$(dpkg-query -W -f '${db:Status-Status}:${Package}:\n' 2>/dev/null) || :
  for wanted; do
    for name in ${wanted//|/ }; do
      [[ $'\n'$installed == *$'\n'"installed:$name:"* ]] && continue 2
    done
    echo "$wanted"
  done
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo -- "$@"; fi
}

# Prints the name of each service of systemd that starts at boot.
enabled_services() {
  find /etc/systemd/system -path '*.wants/*' \( -name '*.service' -o -name '*.timer' \) \
    -printf '%f\n' 2>/dev/null | sort -u
}

# Usage: apt_install PACKAGE...
# Debian starts the daemon of a package that it installs, now and at every boot. A policy that
# refuses everything prevents the first, which also spares the daemons that already run; the units
# that are new are then disabled.
apt_install() (
  policy=/usr/sbin/policy-rc.d
  before=$(enabled_services)
  # shellcheck disable=SC2317
  tidy_up() {
    if grep -qs 'Pippin is installing' "$policy"; then as_root rm -f "$policy"; fi
    has systemctl || return 0
    for unit in $(comm -13 <(echo "$before") <(enabled_services)); do
      as_root systemctl --quiet disable --now "$unit" || :
    done
  }
  trap tidy_up EXIT
  trap 'exit 1' HUP INT TERM
  if [[ ! -e $policy ]]; then
    printf '#!/bin/sh\n# Pippin is installing packages.\nexit 101\n' |
      as_root install -m 755 /dev/stdin "$policy" || exit
  fi
  as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq \
    -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 \
    install --no-install-recommends --no-remove --no-upgrade "$@" </dev/null
)

# Usage: install_packages PACKAGE...
# Installs those of Debian's packages that are missing, and never removes one. Of "a|b", either will
# do, and the first that apt knows is installed. Fails, having said what to install, if it cannot.
install_packages() {
  local missing wanted name names=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  if ! has apt-get; then
    say "this system has no apt; install its own forms of Debian's: ${missing[*]%%|*}"
    return 1
  fi
  if ((EUID != 0)) && ! { has sudo && sudo true; }; then
    say "as root, run: apt-get install --no-install-recommends ${missing[*]%%|*}"
    return 1
  fi

  say "installing ${missing[*]%%|*}"
  (
    # apt's own lock does not cover the update, nor the policy.
    exec 9<"$root/tools/lib.sh" && flock 9
    as_root apt-get -qq update || say "apt-get update failed; going on with the lists at hand"
    for wanted in $(missing_packages "$@"); do
      for name in ${wanted//|/ }; do apt-cache show "$name" &>/dev/null && break; done
      names+=("$name")
    done
    ((${#names[@]} == 0)) || apt_install "${names[@]}" 9<&-
  ) >&2
}

# Usage: build FOLDER [MESON_OPTION...] [TARGET...]
# Brings the targets, or with none everything, up to date in a build folder, which is relative to
# the checkout. Prints only if there is work, and only on standard error. Callers take turns.
build() (
  cd "$root" || exit
  folder=$1 options=() targets=()
  for argument in "${@:2}"; do
    if [[ $argument == -* ]]; then options+=("$argument"); else targets+=("$argument"); fi
  done
  mkdir -p "$folder" && exec 9<"$folder" && flock 9 || exit

  # A build folder holds absolute paths, so a checkout that has moved starts afresh.
  recipe="$root ${CXX:-} ${options[*]}"
  if [[ ! -f $folder/build.ninja || $(cat "$folder/recipe" 2>/dev/null) != "$recipe" ]]; then
    rm -rf "$folder"/{recipe,meson-private}
    if ! log=$(meson setup "$folder" "${options[@]}" 2>&1 9<&-); then
      echo "$log" >&2
      exit 1
    fi
    echo "$recipe" >"$folder/recipe"
  fi
  [[ $(ninja -C "$folder" -n "${targets[@]}" 2>&1) == *'no work to do'* ]] ||
    ninja -C "$folder" -j "$(nproc)" "${targets[@]}" </dev/null >&2 9<&-
)
