# shellcheck shell=bash
# Sourced by the other scripts: installs missing packages, and builds. All that it prints goes to stderr.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

# shellcheck disable=SC2034  # for the scripts that source this
test_packages=(libgtest-dev libgmock-dev make python3 python3-dev)
# shellcheck disable=SC2034
build_packages=(g++ cmake ninja-build libboost-dev libcli11-dev libfmt-dev nlohmann-json3-dev libopenblas-dev
  libclang-rt-dev libbenchmark-dev libhdf5-dev)

# Compilers are about a tenth faster on huge pages.
with_huge_pages() { GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$@"; }

say() { echo "ulpfuzz: $*" >&2; }

fail() {
  say "$@"
  exit 3
}

# A tool or library from elsewhere, such as pip's CMake or a versioned package, will do.
is_present() {
  case $1 in
    g++ | cmake | make | shellcheck | python3) command -v "$1" >/dev/null && return ;;
    # Inductor's kernels include Python.h.
    python3-dev) [[ -e $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)/Python.h ]] && return ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null && return ;;
    ninja-build) command -v ninja >/dev/null && return ;;
    libboost-dev) [[ -e /usr/include/boost/multiprecision/cpp_bin_float.hpp ]] && return ;;
    libclang-rt-dev) compgen -G '/usr/lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.fuzzer_no_main*' >/dev/null && return ;;
  esac
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

install_missing() {
  # Elsewhere than on Debian and Ubuntu, CMake names what it lacks.
  command -v apt-get >/dev/null || return 0
  local missing=() package answer as_root=()
  for package in "$@"; do
    is_present "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local by_hand="sudo apt-get install ${missing[*]}"
  say "these packages are missing: ${missing[*]}"
  if [[ -t 0 && -t 2 ]]; then
    read -r -p "Install them with apt-get? [Y/n] " answer || answer=no
    [[ $answer =~ ^([yY].*)?$ ]] || fail "nothing was installed; to do it yourself: $by_hand"
    ((EUID == 0)) || as_root=(sudo)
  else
    say "installing them with apt-get"
    ((EUID == 0)) || as_root=(sudo --non-interactive)
  fi
  # One unreachable source fails the update, though the packages may be in another.
  "${as_root[@]}" apt-get update -qq >&2 </dev/null || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-remove -o DPkg::Lock::Timeout=300 \
    --no-install-recommends "${missing[@]}" >&2 </dev/null || fail "the packages could not be installed; try: $by_hand"
}

# The tests and the linters share one virtual environment, since PyTorch, which brings Triton, takes gigabytes.
# Other versions of ruff and mypy format and warn a little differently.
python_environment=$root/build/python-env
python_packages=(numpy ml_dtypes pytest torch==2.11.0 'jax<0.11' ruff==0.17.8 mypy==2.5.0)

install_python_packages() {
  mkdir -p "$python_environment"
  (
    flock 9 # the tests and the linters may start at once
    [[ $(cat "$python_environment/packages" 2>/dev/null) == "${python_packages[*]}" ]] && exit
    install_missing python3-venv
    say "installing ${python_packages[*]} in $python_environment; the first time takes a few minutes"
    {
      python3 -m venv "$python_environment" &&
        "$python_environment/bin/pip" install --quiet --disable-pip-version-check "${python_packages[@]}"
    } >&2 || fail "pip could not install ${python_packages[*]}"
    echo "${python_packages[*]}" >"$python_environment/packages"
  ) 9>"$python_environment.lock"
}

# build FOLDER TARGET [CMAKE_FLAG...]
build() {
  local folder=$root/$1 target=$2 log
  shift 2
  mkdir -p "$folder"
  log=$folder/configure.log
  (
    flock 9 # two commands may start at once
    if (($# > 0)) || [[ ! -e $folder/build.ninja && ! -e $folder/Makefile ]]; then
      local generator=()
      if [[ ! -e $folder/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
      [[ -e $folder/CMakeCache.txt ]] || say "building in $folder; the first time takes a few minutes"
      if ! cmake -S "$root" -B "$folder" "${generator[@]}" "$@" >"$log" 2>&1; then
        cat "$log" >&2
        fail "CMake could not configure the build"
      fi
    fi
    with_huge_pages cmake --build "$folder" --target "$target" --parallel "$(nproc)" </dev/null |
      { grep --line-buffered -v -e '^ninja: no work to do' -e 'Re-checking globbed' >&2 || true; } ||
      fail "the build failed"
  ) 9>"$folder/.lock"
}

# build_sanitized TARGET. Without CUDA, which also shows that ulpfuzz builds with no toolkit.
build_sanitized() {
  build build-sanitize "$1" -DULPFUZZ_TESTS=ON -DULPFUZZ_SANITIZE=ON -DULPFUZZ_CUDA=OFF -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_CXX_FLAGS=-O1
}
