# shellcheck shell=bash
# Source it after lib.sh. It gives a build the newest compilers and libraries of conda-forge.

# Usage: use_newest g++|clang++
# Installs or updates them in the cache, and exports what makes meson choose them. All other
# libraries, and the C library, are the system's.
use_newest() {
  local tools=${cache_folder:?}/newest-tools libraries=$cache_folder/newest-libraries multiarch
  local install=(timeout 1800 micromamba create --quiet --yes --override-channels -c conda-forge)
  has micromamba || { say "this stage needs micromamba, to install from conda-forge" && return 1; }

  # Their dependencies would hide the system's libraries, so they are left out.
  "${install[@]}" --prefix "$tools" gxx clangxx meson &&
    "${install[@]}" --prefix "$libraries" --no-deps fmt liburing libboost libboost-devel \
      libboost-headers xxhash || return

  rm -r "${tools:?}/include" # The compilers would prefer those of their dependencies' headers.

  multiarch=$(g++ -print-multiarch)
  local system=(--sysroot=/ -idirafter "/usr/include/$multiarch" -B "/usr/lib/$multiarch")
  if [[ $1 == clang++ ]]; then # It would take the system's old libstdc++.
    system+=("--gcc-install-dir=$(dirname "$("$tools/bin/g++" -print-libgcc-file-name)")")
  fi
  mkdir -p "$tools/chosen" && ln -sf "$tools/bin/meson" "$tools/chosen"
  export PATH=$tools/chosen:$PATH PKG_CONFIG_PATH=$libraries/lib/pkgconfig BOOST_ROOT=$libraries
  export CXX="$tools/bin/$1 ${system[*]}"
  export LDFLAGS="-Wl,-rpath,$libraries/lib:$tools/lib -Wl,-rpath-link,/usr/lib/$multiarch"
  "$tools/bin/$1" --version | head -n 1
}

# Usage: check_built_with_newest BUILD_FOLDER
# Prints the libraries' versions, and fails if meson has fallen back to one of the system's.
check_built_with_newest() {
  meson introspect --dependencies "$1" | python3 -c '
import json, sys
found = {each["name"]: each for each in json.load(sys.stdin)}
for name in "boost", "fmt", "liburing", "libxxhash":
    print(name, found[name]["version"])
    if "newest-libraries" not in str(found[name]["compile_args"]):
        sys.exit(name + " is not that of conda-forge")'
}
