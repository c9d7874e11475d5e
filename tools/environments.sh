# shellcheck shell=bash
# Installs conda environments and Python packages into $cache. Sourced by ./dev.
: "${cache:?}"

micromamba_release=2.9.0-0
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

die() {
  echo "dev: $*" >&2
  exit 2
}

# A prefix is named after its files' contents, so checkouts with different pins
# share the cache without disturbing each other.
environment_prefix() {
  local name
  name=$(basename "$1")
  echo "$cache/${name%.*}-$(cat "$@" | sha256sum | cut -c1-12)"
}

# Prints the path of a package manager, downloading one if PATH has none.
package_manager() {
  type -P micromamba || type -P mamba || type -P conda || download_micromamba
}

download_micromamba() {
  local program=$cache/micromamba-$micromamba_release/micromamba
  local url=https://github.com/mamba-org/micromamba-releases/releases/download
  if [[ ! -x $program ]]; then
    curl --fail --location --silent --show-error --create-dirs \
      --output "$program.part" "$url/$micromamba_release/micromamba-linux-64" ||
      die "could not download micromamba; put micromamba, mamba or conda on PATH"
    sha256sum --check --status <<<"$micromamba_sha256  $program.part" ||
      die "the downloaded micromamba has the wrong checksum"
    chmod +x "$program.part"
    mv "$program.part" "$program"
  fi
  echo "$program"
}

install_environment() {
  local file=$1 prefix manager
  prefix=$(environment_prefix "$file")
  [[ ! -e $prefix/.installed ]] || return 0
  [[ $(uname -sm) == "Linux x86_64" ]] || die "the pinned toolchain is for Linux on x86-64"
  mkdir -p "$cache/home"
  (
    flock 9
    [[ ! -e $prefix/.installed ]] || exit 0
    manager=$(package_manager) || exit
    echo "dev: installing $(basename "$file") into $prefix" >&2
    rm -rf "$prefix"
    # The managers list their environments under HOME, so lend them one. The
    # user's own settings (mirrors, proxies) still apply.
    [[ ! -f $HOME/.condarc ]] || export CONDARC=${CONDARC:-$HOME/.condarc}
    HOME=$cache/home XDG_CACHE_HOME=$cache/home/.cache \
      MAMBA_ROOT_PREFIX=$cache/mamba CONDA_PKGS_DIRS=$cache/mamba/pkgs \
      "$manager" env create --yes --prefix "$prefix" --file "$file" \
      >"$cache/install.log" 2>&1 || {
      tail -n 30 "$cache/install.log" >&2
      die "could not install $(basename "$file"); the whole log is $cache/install.log"
    }
    touch "$prefix/.installed"
  ) 9>"$cache/install.lock"
}

# install_python PREFIX PYTHON REQUIREMENTS [VENV_FLAG]: makes a virtual environment.
install_python() {
  local prefix=$1
  (
    flock 9
    [[ ! -e $prefix/.installed ]] || exit 0
    echo "dev: installing $(basename "$3") into $prefix" >&2
    "$2" -m venv --clear "${@:4}" "$prefix"
    "$prefix/bin/pip" install --quiet --no-cache-dir --requirement "$3" >&2 ||
      die "could not install $(basename "$3")"
    touch "$prefix/.installed"
  ) 9>"$cache/install.lock"
}
