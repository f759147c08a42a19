# shellcheck shell=bash
# shellcheck disable=SC2034 # ./dev reads the variables that are set here
# Installs the tools that ./dev uses, from conda-forge. The caller sets $root, the checkout.

note() { echo "dev: $*" >&2; }
die() {
  note "$*"
  exit 1
}

# Sets $tools, the folder of all environments and caches.
open_tools_folder() {
  [[ $(uname -s) == Linux ]] || die "this script needs Linux; elsewhere, build with CMake (docs/building.md)"
  if [[ ${root:?} == *[[:space:]]* && ! -e $root/.dev ]]; then
    local elsewhere
    elsewhere=${XDG_CACHE_HOME:-$HOME/.cache}/lanefold/dev-$(cksum <<<"$root" | cut -d' ' -f1)
    note "conda's compilers do not work under a path with a space, so .dev is a link to $elsewhere"
    mkdir -p "$elsewhere"
    ln -sfn "$elsewhere" "$root/.dev"
  fi
  mkdir -p "$root/.dev"
  tools=$(cd "$root/.dev" && pwd -P)
  [[ $tools != *[[:space:]]* ]] ||
    die "conda's compilers do not work under '$tools', which holds a space; make .dev a link to a folder without one"
}

# Installs py-rattler, conda's installer as a Python library.
install_rattler() {
  [[ -d $tools/rattler/rattler ]] && return
  local python=python3
  if ! python3 -m pip --version &>/dev/null; then
    python3 -m venv "$tools/venv" || die "set-up needs micromamba, mamba, conda, or python3 with pip or venv"
    python=$tools/venv/bin/python
  fi
  "$python" -m pip install --quiet --target "$tools/rattler" 'py-rattler==0.30.*'
}

# create_environment PREFIX SPEC...
create_environment() {
  local prefix=$1 installer
  shift
  for installer in micromamba mamba conda; do
    if type -P "$installer" >/dev/null; then
      MAMBA_ROOT_PREFIX=$tools/mamba CONDA_PKGS_DIRS=$tools/mamba/pkgs CONDA_REGISTER_ENVS=false \
        MAMBA_REGISTER_ENVS=false "$installer" create --yes --quiet --prefix "$prefix" --override-channels \
        --channel conda-forge "$@"
      return
    fi
  done
  install_rattler && PYTHONPATH=$tools/rattler python3 "$root/scripts/install_environment.py" "$prefix" "$tools/mamba" "$@"
}

# holds FILE TEXT: whether a step that ends by writing TEXT to FILE is done.
holds() { [[ -f $1 && $(<"$1") == "$2" ]]; }

# need NAME [SPEC...]: makes .dev/NAME hold scripts/environments/NAME.txt and the SPECs. The record of what was installed
# names the prefix too, because an environment does not survive a move.
need() (
  local name=$1 prefix=$tools/$1 specs
  shift
  mapfile -t specs < <(sed 's/\r$//; /^#/d; /^$/d' "$root/scripts/environments/$name.txt")
  specs+=("$@")
  exec 9>"$tools/lock" && flock 9
  holds "$prefix/.installed" "$prefix ${specs[*]}" && return
  note "installing the $name environment into $prefix"
  rm -rf "$prefix"
  create_environment "$prefix" "${specs[@]}" >&2 </dev/null ||
    die "the $name environment could not be installed; check the network and the free disk space, and run this again"
  echo "$prefix ${specs[*]}" >"$prefix/.installed"
)

need_oracle() {
  need oracle
  local requirements=$root/tests/requirements.txt
  holds "$tools/oracle/.requirements" "$(<"$requirements")" && return
  "$tools/oracle/bin/python" -m pip install --quiet --no-deps --root-user-action ignore -r "$requirements" >&2
  cp "$requirements" "$tools/oracle/.requirements"
}

# Makes .dev/xgrammar hold XGrammar's source and library. Its makers publish the C++ in their Python package's source archive.
need_xgrammar() (
  local prefix=$tools/xgrammar python=python3 record
  local wanted="xgrammar==0.2.8 --hash=sha256:8305646fd2b319d6c3003f51a1665e54cbbe9cba1fb636bc41d0b46434ccbb80"
  record="$wanted $(cat "$tools/toolchain/.installed" "$root/cmake/xgrammar/CMakeLists.txt" | cksum)"
  exec 8>"$prefix.lock" >&2 </dev/null && flock 8
  holds "$prefix/.installed" "$record" && return
  note "building XGrammar in $prefix"
  if ! python3 -m pip --version &>/dev/null; then
    need pip
    python=$tools/pip/bin/python
  fi
  rm -rf "$prefix" && mkdir -p "$prefix/source" && cd "$prefix" || return
  echo "$wanted" >requirements.txt
  "$python" -m pip download --quiet --disable-pip-version-check --no-deps --no-binary xgrammar -r requirements.txt ||
    die "XGrammar's source could not be downloaded; check the network, and run this again"
  tar --extract --file xgrammar-*.tar.gz --strip-components 1 --no-same-owner --directory source
  cmake --log-level=WARNING -G Ninja -S "$root/cmake/xgrammar" -B build "-DLANEFOLD_XGRAMMAR=$prefix/source" \
    "-DCMAKE_CXX_COMPILER=$tools/toolchain/bin/g++" "-DCMAKE_INSTALL_PREFIX=$prefix"
  cmake --build build --target install >/dev/null
  rm -r build xgrammar-*.tar.gz
  echo "$record" >.installed
)

# The newest major version of CUDA that the NVIDIA driver runs; nothing without a driver.
driver_cuda() {
  local driver
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || return 0
  driver=${driver%%.*}
  if ((driver >= 580)); then
    echo 13
  elif ((driver >= 525)); then
    echo 12
  else
    note "the NVIDIA driver is version $driver, and CUDA 12 needs 525 or newer; update it to use the GPU"
  fi
}

# nvcc's release as a number: 1208 for 12.8.
release_of() { "$1" --version | awk -F'release |[.,]' '/release/ { print $3 * 100 + $4 }'; }

# Sets $cuda_settings for CMake, and installs a toolchain that the chosen nvcc accepts.
need_toolchain() {
  local driver nvcc release=0 gxx=15 mode=${LANEFOLD_CUDA:-AUTO}
  driver=$(driver_cuda)
  nvcc=$(PATH=$PATH:${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}/bin type -P "${CUDACXX:-nvcc}") || true
  [[ -z $nvcc ]] || release=$(release_of "$nvcc")
  if [[ $mode == OFF ]]; then
    nvcc=
  elif [[ -n $driver ]] && ((release < 1208 || release / 100 > driver)); then
    need cuda "cuda-version=$([[ $driver == 13 ]] && echo 13.0 || echo 12.9)"
    nvcc=$tools/cuda/bin/nvcc
    release=$(release_of "$nvcc")
  elif [[ -n $nvcc ]] && ((release < 1208)); then
    note "$nvcc is older than CUDA 12.8, so the CUDA back end is left out"
    nvcc='' mode=OFF
  fi
  if [[ -n $nvcc ]] && ((release < 1300)); then gxx=14; fi
  cuda_settings=("-DLANEFOLD_CUDA=$mode" ${nvcc:+"-DCMAKE_CUDA_COMPILER=$nvcc"})
  need toolchain "gxx=$gxx"
}

# unpack_downloads FOLDER SUITE COMMAND...: makes FOLDER hold the files of the packages that `apt-get COMMAND` downloads,
# without root. SUITE is Debian's; an empty one, or another distribution, means the machine's own release.
unpack_downloads() (
  local ID VERSION_CODENAME folder=$1 suite mirror work package
  [[ ! -d $folder ]] || return 0
  # shellcheck source=/dev/null
  type -P apt-get >/dev/null && source /etc/os-release || return
  [[ $ID == debian ]] && suite="${2:-$VERSION_CODENAME} main" || suite="$VERSION_CODENAME universe"
  # shellcheck disable=SC2016 # apt expands this
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $VERSION_CODENAME" "Component: main") &&
    work=$(mktemp -d "$folder.XXXXXX") && cd "$work" || return
  trap 'rm -rf "$work"' EXIT
  mkdir -p lists/partial partial
  echo "deb [signed-by=/usr/share/keyrings/$ID-archive-keyring.gpg] ${mirror%%$'\n'*} $suite" >sources.list
  local apt=(apt-get -qq -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work" -o "Dir::Cache::archives=$work" -o Debug::NoLocking=true
    -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update && "${apt[@]}" "${@:3}" || return
  for package in *.deb; do dpkg -x "$package" files || return; done
  mv -T files "$folder"
) >&2 </dev/null

# unpack_packages FOLDER NAME...: from sid, since Debian 12 has HIP's headers and DOMPurify only in old versions.
unpack_packages() { unpack_downloads "$1" sid download "${@:2}"; }

# Sets $web_settings for CMake, which says what to install if there is no apt to fetch the page's libraries with.
need_web_libraries() {
  local modules=${LANEFOLD_NODE_MODULES:-}
  if [[ -z $modules ]] && unpack_packages "$tools/web-libraries" node-marked node-dompurify; then
    modules=$tools/web-libraries/usr/share/nodejs
  fi
  web_settings=("-DLANEFOLD_NODE_MODULES=$modules")
}

# The page's tests use the machine's own browser, or else Debian's, with those of its libraries that the machine lacks.
need_chromium() {
  [[ -z $(type -P chromium google-chrome) ]] || return 0
  unpack_downloads "$tools/chromium" "" install --download-only --no-install-recommends chromium-headless-shell ||
    die "Chromium could not be fetched, which takes Debian's apt; put chromium or google-chrome on PATH"
}

# add_hip_headers PREFIX: conda-forge has none.
add_hip_headers() {
  unpack_packages "$1/debian" libamdhip64-dev && cp -r "$1/debian/usr/include/hip" "$1/include/" &&
    cp -r "$1/debian/usr/share/hip" "$1/share/" && touch "$1/.headers"
}

has_own_rocm() { [[ -n ${ROCM_PATH:-} || -x /opt/rocm/bin/hipconfig ]] || type -P hipconfig >/dev/null; }

# Sets $rocm_settings for CMake: the machine's own ROCm, if any, for its own cards. Naming LANEFOLD_ROCM_TARGETS demands
# the back end, and installs a compiler for it if the machine has no ROCm.
choose_rocm() {
  local mode=${LANEFOLD_ROCM:-AUTO} targets=${LANEFOLD_ROCM_TARGETS:-} path=${ROCM_PATH:-}
  [[ $mode != AUTO || -z $targets || $(uname -m) != x86_64 ]] || mode=ON
  if [[ $mode == ON ]] && ! has_own_rocm; then
    need rocm
    path=$tools/rocm
    [[ -e $path/.headers ]] || add_hip_headers "$path" ||
      die "HIP's headers could not be fetched, which takes Debian's or Ubuntu's apt; install ROCm, or set LANEFOLD_ROCM=OFF"
  fi
  rocm_settings=("-DLANEFOLD_ROCM=$mode" ${targets:+"-DLANEFOLD_ROCM_TARGETS=$targets"} ${path:+"-DROCM_PATH=$path"})
}

# Sets $arm_settings for CMake: a build for aarch64, whose tests run under qemu.
need_arm() {
  local libraries=$tools/arm-libraries
  need arm
  CONDA_SUBDIR=linux-aarch64 need arm-libraries
  unpack_packages "$libraries/debian" googletest || die "GoogleTest's source could not be fetched, which takes apt"
  arm_settings=("-DCMAKE_CXX_COMPILER=$tools/arm/bin/aarch64-conda-linux-gnu-g++" "-DCMAKE_PREFIX_PATH=$libraries"
    "-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath-link,$libraries/lib" "-DCLI11_DIR=$tools/toolchain/share/cmake/CLI11"
    "-DLANEFOLD_GOOGLETEST=$libraries/debian/usr/src/googletest" "-DLANEFOLD_XGRAMMAR=$tools/xgrammar/source"
    "-DCMAKE_CROSSCOMPILING_EMULATOR=$tools/arm/bin/qemu-execve-aarch64;-cpu;cortex-a72;-L;$tools/arm/aarch64-conda-linux-gnu/sysroot")
}
