#!/usr/bin/env bash
# Builds interpose into .venv, after installing what this machine lacks.
set -euo pipefail
started_in=$PWD
cd "$(dirname "$0")"

usage() {
    cat <<END
usage: ./build.sh                 build into .venv
       ./build.sh demo            run a HIP and a CANN example, and show their traces and dumps
       ./build.sh demo CMD...     run a command, such as bash, with the stand-in GPU and NPU
       ./build.sh test [ARG...]   run the linters and the tests; the arguments go to pytest
       ./build.sh clients [ARG...]
                                  test on real clients, such as Triton and torch_npu, which are large downloads
       ./build.sh clients hip|cann CMD...
                                  run a command where those clients run
       ./build.sh bench [ARG...]  run the benchmarks
Set PYTHON to make .venv from another interpreter than python3.
END
}

# Debian's and Ubuntu's packages.
BUILD_PACKAGES=(gcc libc6-dev make)
PYTHON_PACKAGES=(python3 python3-venv libpython3-dev)
DEMO_PACKAGES=(g++ hipcc libamdhip64-dev libhsa-runtime-dev rocm-device-libs clang-15)
TEST_PACKAGES=(
    "${DEMO_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" binutils llvm librocrand-dev librocrand1 openmpi-bin nodejs
    clang-tools-15 lld-15 clang-19 clang-tools-19 lld-19 llvm-19 clang-22 clang-tools-22 lld-22 llvm-22
    gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
)
CLIENT_PACKAGES=("${DEMO_PACKAGES[@]}" binutils clang-19 clang-22 lld-22 llvm-22)
BENCH_PACKAGES=("${CLIENT_PACKAGES[@]}" uftrace ltrace librocsparse0)

PYTHON=${PYTHON:-python3}
left_out=()

say() {
    echo "build.sh: $*" >&2
}

die() {
    say "$@"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

leave_out() {
    [[ -z ${INTERPOSE_TEST_EVERYTHING:-} ]] || die "INTERPOSE_TEST_EVERYTHING is set, but this machine lacks $1"
    left_out+=("$1")
}

name_what_was_left_out() {
    for what in "${left_out[@]}"; do
        say "left out whatever needs $what"
    done
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { echo "$output" >&2 && return 1; }
}

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300 "$@"
}

install_packages() {
    local package absent=() offered=() unknown=()
    if ! have apt-get; then
        say "without apt-get, I assume that this machine has the equivalents of: $*"
        return
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || absent+=("$package")
    done
    ((${#absent[@]})) || return 0

    say "installing with apt-get: ${absent[*]}"
    if ((EUID != 0)) && ! { have sudo && sudo true; }; then
        leave_out "${absent[*]} (installing takes root or sudo)"
        return
    fi
    apt_get update || say "going on with the package lists that this machine has"
    for package in "${absent[@]}"; do
        if [[ $(LC_ALL=C apt-cache policy "$package") == *"Candidate: "[0-9]* ]]; then
            offered+=("$package")
        else
            unknown+=("$package")
        fi
    done
    ((${#unknown[@]} == 0)) || leave_out "${unknown[*]} (apt-get has no such package here)"
    apt_get install --no-install-recommends "${offered[@]}" || leave_out "${offered[*]} (apt-get failed)"
}

install_build_tools() {
    local packages=("${BUILD_PACKAGES[@]}")
    if [[ $(command -v "$PYTHON" || echo /usr/bin/python3) =~ ^(/usr)?/bin/python3$ ]]; then
        packages+=("${PYTHON_PACKAGES[@]}")
    fi
    install_packages "${packages[@]}"
    for program in "${CC:-cc}" make "$PYTHON"; do
        have "${program%% *}" || die "nothing can be built without $program"
    done
    "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        die "$PYTHON is older than 3.10: name a newer one, as in PYTHON=python3.12 ./build.sh"
}

# The arguments are pip's, after -e. A stamp remembers that they were installed since the build files changed.
install_into_venv() {
    local stamp=".venv/installed $*"
    if [[ ! -e .venv/bin/pip ]]; then
        say "making .venv with $PYTHON"
        "$PYTHON" -m venv .venv
    fi
    if [[ pyproject.toml -nt $stamp || setup.py -nt $stamp ]]; then
        say "installing into .venv with pip: $*"
        quietly .venv/bin/python -m pip install -e "$@"
        touch "$stamp"
    fi
}

build() {
    say "building the shim"
    make --no-print-directory -C native "$@"
}

# Running a command on the test bed should not wait for a build each time.
build_if_changed() {
    local last=interpose/libinterpose_pytorch.so
    [[ -e $last && -z $(find native -newer $last) ]] || quietly build
}

lint() {
    local status=0
    say "running ruff, mypy and clang-format"
    .venv/bin/ruff check || status=1
    .venv/bin/ruff format --check || status=1
    .venv/bin/mypy || status=1
    find native tests examples benchmarks -regextype egrep -regex '.*\.(c|h|cpp|hip)' \
        -exec .venv/bin/clang-format --dry-run -Werror {} + || status=1
    return $status
}

# set_up FUNCTION PACKAGE...: runs the function, which fills .venv, while the packages are being installed.
set_up() {
    install_build_tools
    "$1" &
    local filling=$!
    shift
    install_packages "$@"
    wait $filling
}

command=${1:-build}
arguments=("${@:2}")
trap name_what_was_left_out EXIT

case $command in
build)
    install_build_tools
    install_into_venv .
    build
    say "done: try .venv/bin/interpose doctor"
    ;;
demo)
    fill_venv() { install_into_venv . pytest; }
    set_up fill_venv "${DEMO_PACKAGES[@]}"
    build_if_changed
    .venv/bin/python -m tests.bed.demo "$started_in" "${arguments[@]}"
    ;;
test)
    fill_venv() {
        install_into_venv '.[test]'
        # A part of the suite downloads only what it needs, when it needs it.
        ((${#arguments[@]})) || .venv/bin/python -m tests.bed.downloads
    }
    have micromamba || leave_out "micromamba (it installs HIP 6.3.3 and glibc 2.28 from conda-forge)"
    set_up fill_venv "${TEST_PACKAGES[@]}"
    build WARNINGS='-Wall -Wextra -Werror'
    linted=true
    lint || linted=false
    .venv/bin/python -m pytest -n 2 "${arguments[@]}"
    $linted || die "the tests passed, but the linters did not: their messages come before pytest's"
    ;;
clients)
    fill_venv() {
        install_into_venv '.[test]'
        ((${#arguments[@]})) || .venv/bin/python -m tests.bed.clients
    }
    set_up fill_venv "${CLIENT_PACKAGES[@]}"
    build_if_changed
    case ${arguments[0]:-} in
    hip | cann)
        ((${#arguments[@]} > 1)) || die "name a command too, as in: ./build.sh clients ${arguments[0]} python app.py"
        .venv/bin/python -m tests.bed.clients "$started_in" "${arguments[@]}"
        ;;
    *) .venv/bin/python -m pytest -n 2 -o testpaths=tests/clients "${arguments[@]}" ;;
    esac
    ;;
bench)
    fill_venv() { install_into_venv '.[bench]'; }
    set_up fill_venv "${BENCH_PACKAGES[@]}"
    build
    .venv/bin/python -m benchmarks "${arguments[@]}"
    ;;
-h | --help | help)
    usage
    ;;
*)
    usage >&2
    exit 2
    ;;
esac
