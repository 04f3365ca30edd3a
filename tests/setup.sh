# shellcheck shell=bash
# Shared by tests/run and .ci/run: a cache outside the checkout, and installing what is missing into it.

cache=${AXIOWL_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/axiowl}
mkdir -p "$cache" 2>/dev/null || { cache=$PWD/target/cache && mkdir -p "$cache"; }
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}

say() { printf '==> %s\n' "$*" >&2; }
as_root() { if [[ $(id -u) == 0 ]]; then "$@"; else sudo "$@"; fi; }

# need_debian PACKAGE...
need_debian() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || { say "these Debian packages are needed, and there is no apt-get: ${missing[*]}"; return 1; }
  say "installing ${missing[*]}"
  # Two scripts may want packages at once, and apt does not wait for its own lock.
  as_root flock "$cache/apt.lock" apt-get update -qq
  as_root flock "$cache/apt.lock" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_npm PACKAGE@VERSION [OPTION...]: prints the folder that holds its programs.
need_npm() {
  local name="$*"
  local folder=$cache/npm/${name//[\/ ]/-} settings=${npm_config_userconfig:-$HOME/.npmrc} bun
  if [[ ! -e $folder/installed ]]; then
    command -v node >/dev/null || need_debian nodejs
    [[ $(node -p 'parseInt(process.versions.node)') -ge 20 ]] ||
      { say "$1 needs Node.js 20 or later, and this is $(node --version); put a newer one first on the PATH"; return 1; }
    # Bun only installs here. It unpacks a package of many files in a fifth of npm's time.
    bun=$(need_conda bun=1.3)/bun || return
    say "installing $1"
    mkdir -p "$folder/home"
    echo '{}' >"$folder/package.json"
    [[ ! -e $settings ]] || cp "$settings" "$folder/home/.npmrc"
    # Install scripts may run the program, which must not see the real home.
    HOME=$folder/home "$bun" add --cwd "$folder" --trust --silent "$@" >&2 || return
    rm -rf "${folder:?}/home"
    touch "$folder/installed"
  fi
  echo "$folder/node_modules/.bin"
}

# need_pypi PACKAGE==VERSION...: prints the folder that holds their programs.
need_pypi() {
  local folder=$cache/pypi/${1/==/-}
  if [[ ! -e $folder/installed ]]; then
    say "installing $*"
    python3 -c 'import ensurepip' 2>/dev/null || need_debian python3-venv
    python3 -m venv --clear "$folder" || return
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || return
    touch "$folder/installed"
  fi
  echo "$folder/bin"
}

# need_conda PACKAGE=VERSION [OPTION...]: prints the folder that holds its programs.
need_conda() {
  local folder=$cache/conda/${1/=/-}
  if [[ ! -e $folder/installed ]]; then
    command -v micromamba >/dev/null || { say "$1 comes from conda-forge; install micromamba first, as its own manual says"; return 1; }
    say "installing $1"
    rm -rf "$folder"
    micromamba create -q -y -r "$cache/mamba" -p "$folder" -c conda-forge "$@" >&2 || return
    touch "$folder/installed"
  fi
  echo "$folder/bin"
}

# need_release COMMIT dev|release: builds an earlier release from git in that profile, and prints its program's path.
need_release() {
  local folder=$cache/releases/${1:0:7}-$2
  if [[ ! -e $folder/axiowl ]]; then
    say "building the release ${1:0:7}"
    git cat-file -e "$1" 2>/dev/null || git fetch --quiet origin "$1" || return
    rm -rf "$folder"
    mkdir -p "$folder/source"
    git archive "$1" | tar -x -C "$folder/source" || return
    # It shares the libraries that are already built. With a wrapper, Cargo keeps its own crates apart from the checkout's.
    CARGO_BUILD_BUILD_DIR=$CARGO_TARGET_DIR RUSTC_WORKSPACE_WRAPPER=env CARGO_INCREMENTAL=0 cargo build --quiet --locked \
      --manifest-path "$folder/source/Cargo.toml" --target-dir "$folder/target" --package axiowl --profile "$2" >&2 || return
    mv "$folder"/target/*/axiowl "$folder/axiowl"
    rm -rf "$folder/target" "$folder/source"
  fi
  echo "$folder/axiowl"
}
