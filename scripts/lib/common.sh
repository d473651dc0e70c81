# shellcheck shell=sh
# What the scripts of a checkout share. Source it with $root set to the checkout.

build=$(readlink -m "${PINSHIM_BUILD:-${root:?}/build}")
cache=${PINSHIM_CACHE:-${XDG_CACHE_HOME:-${HOME:-$root/build}/.cache}/pinshim}
jobs=${PINSHIM_JOBS:-$(nproc)}

# die STATUS MESSAGE
die() {
    printf '%s: %s\n' "${0##*/}" "$2" >&2
    exit "$1"
}

# Print the calling script's opening comment if the first argument asks for help.
offer_help() {
    case ${1-} in
    -h | --help) sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$0" && exit ;;
    esac
}

need_program() {
    command -v "$1" >/dev/null || die 1 "$1 is not installed. $2"
}

# configure_product [MESON_OPTION...]: a folder that is configured already keeps its options.
configure_product() {
    need_program meson "Run scripts/setup first"
    # Without dpkg-dev, Meson would choose lib64, where Debian's loader does not look.
    [ -f "$build/build.ninja" ] || meson "$root" "$build" --libdir lib "$@"
}

# With the tests, also in a folder that compile_product began.
configure() {
    configure_product -Dtests=true
    if ! grep -q '^build tests/' "$build/build.ninja"; then
        meson configure "$build" -Dtests=true
        ninja -C "$build" build.ninja
    fi
}

compile() {
    configure
    ninja -C "$build" -j "$jobs"
}

compile_product() {
    configure_product -Dtests=false
    ninja -C "$build" -j "$jobs"
}

# Downloads fail now and then for reasons that pass.
retry() {
    "$@" || { sleep 5 && "$@"; } || { sleep 20 && "$@"; }
}

as_root() {
    if [ "$(id -u)" -ne 0 ]; then
        need_program sudo "Run this as root"
        set -- sudo "$@"
    fi
    "$@"
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600 "$@"
}

# install_packages PACKAGE...: those that are missing.
install_packages() {
    for package; do
        shift
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
            set -- "$@" "$package"
    done
    [ $# -gt 0 ] || return 0
    # One broken source, common on an old JetPack, should not stop the others from serving.
    apt_get update || true
    retry apt_get install -y --no-install-recommends "$@"
}

# install_with_build_tools [PACKAGE...]: what the build and the tests need, and these.
install_with_build_tools() {
    install_packages gcc libc6-dev binutils meson ninja-build pkg-config check python3 git "$@"
}

# has_tool PACKAGE: whether what it provides is there, from whatever source.
has_tool() {
    case $1 in
    gcc) ${CC:-cc} --version ;;
    libc6-dev) echo '#include <stdio.h>' | ${CC:-cc} -E - ;;
    binutils) command -v readelf ;;
    ninja-build) command -v ninja ;;
    check) pkg-config --exists check ;;
    *) command -v "$1" || dpkg-query -W -f '${Status}\n' "$1" | grep -q 'ok installed' ;;
    esac >/dev/null 2>&1
}

# need_build_tools [PACKAGE...]: install what the product's build lacks, and these. Root is asked for only then.
need_build_tools() {
    set -- gcc libc6-dev binutils meson ninja-build "$@"
    for package; do
        shift
        has_tool "$package" || set -- "$@" "$package"
    done
    [ $# -gt 0 ] || return 0
    need_program apt-get "Install what Debian calls: $*"
    echo "Installing what is missing: $*"
    install_packages "$@"
}

# conda_env NAME PACKAGE...: make $cache/NAME hold exactly these, from conda-forge.
conda_env() {
    prefix=$cache/$1
    shift
    [ "$(cat "$prefix/.packages" 2>/dev/null)" != "$*" ] || return 0
    need_program micromamba "It fetches toolchains from conda-forge; see docs/testing.md"
    retry create_conda_env "$@"
    echo "$*" >"$prefix/.packages"
}

create_conda_env() {
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@"
}

# cross_file CPU TOOL_PREFIX [BINARY_LINE...]: print a Meson cross file.
cross_file() {
    cat <<END
[host_machine]
system = 'linux'
cpu_family = '$1'
cpu = '$1'
endian = 'little'

[binaries]
c = '$2gcc'
ar = '$2ar'
strip = '$2strip'
END
    shift 2
    printf '%s\n' "$@"
}
