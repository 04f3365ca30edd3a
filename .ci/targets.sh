# shellcheck shell=bash
# Makes `cargo … --target` work for the systems that this machine is not.

# shellcheck source=tests/setup.sh
source tests/setup.sh

windows=x86_64-pc-windows-gnu
macos=aarch64-apple-darwin

# build_sysroot FOLDER TARGET VERSION: where rustup cannot fetch a target, its standard library is built once from source.
build_sysroot() {
  local work=$1 target=$2 source verb=build object
  local libraries=$work/sysroot/lib/rustlib/$target/lib
  source=$(need_conda "rust-src=$3" --no-deps)
  source=${source%/bin}/lib/rustlib/src/rust/library
  say "building the standard library for $target"
  rm -rf "$work"
  mkdir -p "$libraries" "$work/empty/src"
  touch "$work/empty/src/lib.rs"
  printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n' >"$work/empty/Cargo.toml"
  # Only a Mac can link for macOS, so nothing needs that library's code.
  [[ $target != "$macos" ]] || verb=check
  (
    cd "$work/empty" || exit
    export RUSTC_BOOTSTRAP=1
    __CARGO_TESTS_ONLY_SRC_ROOT=$source RUSTFLAGS=-Cembed-bitcode=yes cargo "$verb" --quiet --release \
      --target "$target" --target-dir target -Zbuild-std=std,panic_unwind,panic_abort,test
    find "target/$target/release/deps" -name '*.r[lm]*' ! -name 'libempty-*' -exec cp -t "$libraries" {} +
    [[ $target == "$windows" ]] || exit 0
    for object in rsbegin rsend; do
      rustc --target "$target" --sysroot "$work/sysroot" -O --emit=obj -o "$libraries/$object.o" "$source/rtstartup/$object.rs"
    done
  )
  rm -rf "$work/empty"
  touch "$work/built"
}

# need_target TARGET
need_target() {
  local target=$1 version work variable
  [[ $target != "$windows" ]] || need_debian gcc-mingw-w64-x86-64
  version=$(rustc --version | cut -d' ' -f2)
  work=$cache/targets/$target-$version
  if [[ ! -e $work/built ]]; then
    [[ -d $(rustc --print sysroot)/lib/rustlib/$target ]] && return
    timeout 300 rustup target add "$target" 2>/dev/null && return
    build_sysroot "$work" "$target" "$version"
  fi
  variable=CARGO_TARGET_${target//-/_}_RUSTFLAGS
  export "${variable^^}=--sysroot $work/sysroot"
}

# Runs a cargo command that checks the code for macOS. Apple's headers are not to be had here, and a check uses no object
# file, so the libraries' C parts get a compiler that writes empty ones.
check_for_macos() {
  need_target "$macos"
  CC_aarch64_apple_darwin=$PWD/.ci/empty-cc SDKROOT=/ cargo "$1" --target "$macos" "${@:2}"
}
