# shellcheck shell=bash
# Wine for the Windows suite: a template prefix in the cache, and a throwaway copy of it for one run.

# shellcheck source=.ci/targets.sh
source .ci/targets.sh

in_wine() { env -i HOME="$(dirname "$WINEPREFIX")" PATH=/usr/bin:/bin USER=dev WINEPREFIX="$WINEPREFIX" WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= "$@"; }

make_template() {
  local WINEPREFIX=$1/prefix
  say "making a Wine prefix"
  rm -rf "$1"
  mkdir -p "$1"
  in_wine wineboot --init 2>/dev/null
  # Wine 8 lacks the one function of this library that Rust's standard library calls.
  x86_64-w64-mingw32-gcc -shared -x c -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" - -ladvapi32 <<'END'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) { return RtlGenRandom(bytes, (ULONG)count); }
END
  in_wine wineserver --wait
  touch "$1/made"
}

start_wine() {
  # Without the preloader, the heap now and then lies where Windows wants a fixed page, and a program fails to start.
  need_debian wine wine64 wine64-preloader
  need_target "$windows"
  [[ -e $cache/wine/made ]] || make_template "$cache/wine"
  wine_home=$(mktemp -d)
  export WINEPREFIX=$wine_home/prefix
  cp -a "$cache/wine/prefix" "$WINEPREFIX"
  trap 'in_wine wineserver --kill || true; in_wine wineserver --wait; rm -rf "$wine_home"' EXIT
  # Started here, so that Wine's own services hold no test's pipes.
  in_wine wineserver --persistent </dev/null >/dev/null 2>&1
  in_wine wineboot </dev/null >/dev/null 2>&1
}
