# shellcheck shell=bash
# What the scripts in this folder share. Source it: it defines names, and does nothing else.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")

# Usage: boost_package LIBRARY
# Prints the package of one of Boost's libraries. Debian's versions of Boost exclude each other, so
# it is of the version that is installed, and otherwise of the one that Debian's own packages need.
boost_package() {
  local version
  version=$(installed_packages | sed -nE 's/^libboost([0-9.]+)-dev$/\1/p')
  echo "libboost-$1$version-dev"
}

installed_packages() {
  # shellcheck disable=SC2016
  dpkg-query -W -f '${db:Status-Status} ${Package}\n' 2>/dev/null | sed -n 's/^installed //p' || :
}

# What a program needs to link with the library, as `install_packages` takes it.
library_packages=(
  "$(boost_package context)" libxxhash-dev prometheus-cpp-dev libfmt-dev
  libcivetweb-dev liblz4-dev
)

# What the library and the pippin command cannot be built without.
required_packages=(
  g++ meson ninja-build 'pkgconf|pkg-config' "${library_packages[@]}" libibverbs-dev librdmacm-dev
  libssl-dev libnuma-dev libdw-dev nlohmann-json3-dev libcli11-dev libtomlplusplus-dev liblzf-dev
)

# What io_uring and clusters need to build and to link. Debian's three forms of libcurl exclude each
# other.
feature_packages=(liburing-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev|libcurl4-nss-dev')

# What a build with every feature needs.
# shellcheck disable=SC2034
build_packages=(
  "${required_packages[@]}" "${feature_packages[@]}" ibverbs-providers libdpdk-dev libfuse3-dev fuse3
)

# shellcheck disable=SC2034
peer_packages=(
  libabsl-dev "$(boost_package fiber)" libprotobuf-dev protobuf-compiler libgrpc++-dev
  protobuf-compiler-grpc capnproto libcapnp-dev flatbuffers-compiler libflatbuffers-dev
)

# What tools/softroce-vm runs on.
# shellcheck disable=SC2034
guest_packages=(qemu-system-x86 busybox-static kmod iproute2 xz-utils zstd ibverbs-providers)

# shellcheck disable=SC2034
cache_folder=${XDG_CACHE_HOME:-$HOME/.cache}/pippin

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
  installed=$(installed_packages)
  for wanted; do
    for name in ${wanted//|/ }; do
      [[ $'\n'$installed$'\n' == *$'\n'"$name"$'\n'* ]] && continue 2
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
      as_root systemctl --quiet disable "$unit" || :
      if [[ -d /run/systemd/system ]]; then as_root systemctl --quiet stop "$unit" || :; fi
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

# Usage: choose_package PACKAGE
# Of "a|b", prints the first that apt can install without removing anything. If there is none, it
# prints the first, so that apt explains why not.
choose_package() {
  local name
  if [[ $1 == *'|'* ]]; then
    for name in ${1//|/ }; do
      if apt-get --simulate --no-install-recommends --no-remove install "$name" &>/dev/null; then
        echo "$name" && return
      fi
    done
  fi
  echo "${1%%|*}"
}

# Usage: install_packages PACKAGE...
# Installs those of Debian's packages that are missing, and never removes one. Of "a|b", either will
# do. Fails, having said what to install, if it cannot.
install_packages() {
  local missing wanted names=()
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
    for wanted in $(missing_packages "$@"); do names+=("$(choose_package "$wanted")"); done
    ((${#names[@]} == 0)) || apt_install "${names[@]}" 9<&-
  ) >&2
}

# Usage: require_packages PACKAGE...
# The same, but a failure ends the script. Without apt, nothing can tell what the system has under
# other names, so the script goes on.
require_packages() {
  install_packages "$@" || ! has apt-get || die "stopped, since the packages could not be installed"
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

  # A build folder holds absolute paths, and meson remembers which libraries it found. So it starts
  # afresh when the checkout has moved, or when an optional library has come, gone or changed.
  recipe="$root ${CXX:-} ${options[*]}"
  for library in libdpdk liburing fuse3 libcurl; do
    recipe+=" $(pkg-config --modversion "$library" 2>/dev/null || echo none)"
  done
  if [[ ! -f $folder/build.ninja || $(cat "$folder/recipe" 2>/dev/null) != "$recipe" ]]; then
    rm -rf "$folder"/{recipe,meson-private}
    if ! log=$(meson setup "$folder" "${options[@]}" 2>&1 9<&-); then
      echo "$log" >&2
      exit 1
    fi
    sed -n "s/^Message: /${0##*/}: /p" <<<"$log" >&2
    echo "$recipe" >"$folder/recipe"
  fi
  [[ $(ninja -C "$folder" -n "${targets[@]}" 2>&1) == *'no work to do'* ]] ||
    ninja -C "$folder" -j "$(nproc)" "${targets[@]}" </dev/null >&2 9<&-
)

# Usage: from_conda_forge NAME [OPTION...] PACKAGE...
# Installs the packages in a folder of the cache, unless that exists, and prints the folder.
from_conda_forge() {
  local folder=$cache_folder/$1
  if [[ ! -e $folder/.complete ]]; then
    has micromamba || { say "micromamba is needed, to install ${*: -1} from conda-forge" && return 1; }
    timeout 1800 micromamba create --quiet --yes --override-channels -c conda-forge \
      --prefix "$folder" "${@:2}" >&2 && touch "$folder/.complete" || return
  fi
  echo "$folder"
}

# Prints the option that builds the peers on Boost's concurrent hash table, which Debian 12 lacks.
flat_map_option() {
  local folder
  folder=$(from_conda_forge boost-1.91 --no-deps libboost-headers=1.91) &&
    echo "-Dflat_map=$folder/include"
}

# Builds the peers of tools/compare in build/compare. Debian 12's usual Boost is too old for Asio to
# use io_uring, and its newer one cannot be installed beside that. So its headers are only unpacked.
build_peers() {
  local newer=libboost1.81-dev options=()
  if [[ $(boost_package context) == libboost-context1.74-dev ]]; then
    [[ -d $cache_folder/$newer ]] || (
      download=$(mktemp -d) && trap 'rm -rf "$download"' EXIT && cd "$download" &&
        apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$newer" &&
        dpkg-deb --extract ./*.deb "$newer" && mkdir -p "$cache_folder" && mv "$newer" "$cache_folder"
    ) || return
    options=("-Dasio=$cache_folder/$newer/usr/include")
  fi
  options+=("$(flat_map_option)") || return
  build build/compare -Dpeers=true "${options[@]}"
}
