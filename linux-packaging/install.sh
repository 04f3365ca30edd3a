#!/bin/sh
# Installs AxiOwl from the tarball that this script came in, from a file, or by building the checkout.
set -eu

usage() {
  cat <<'END'
usage: install.sh [--prefix DIR | --user] [--from FILE [--sha256 SUM]] [--provider NAME]... [--uninstall]

  --prefix DIR     install into DIR/bin (default: /usr/local)
  --user           install into ~/.local/bin
  --from FILE      install this binary; its checksum is --sha256, or in FILE.sha256
  --provider NAME  set up this provider too; `all` means every one that is found
  --uninstall      undo the providers' set-up and remove the files; messages stay
END
}

fail() {
  printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

quote() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

# Under sudo, the chats and their settings are those of the user who typed it, and so is the PATH that finds them.
as_user() {
  if [ "$(id -u)" = 0 ] && [ "${SUDO_USER:-root}" != root ]; then
    su - "$SUDO_USER" -c "$1"
  else
    sh -c "$1"
  fi
}

# A Mac has shasum and no sha256sum.
checksum() { { sha256sum <"$1" 2>/dev/null || shasum -a 256 <"$1"; } | cut -d ' ' -f 1; }

here=$(cd "$(dirname "$0")" && pwd)
prefix=/usr/local source='' sum='' providers='' set_up='' uninstall=''
while [ $# -gt 0 ]; do
  case $1 in
  --prefix | --from | --sha256 | --provider)
    [ $# -ge 2 ] || { usage >&2 && exit 2; }
    case $1 in
    --prefix) prefix=$2 ;;
    --from) source=$2 ;;
    --sha256) sum=$2 ;;
    --provider) set_up=yes && { [ "$2" = all ] || providers="$providers --provider $(quote "$2")"; } ;;
    esac
    shift
    ;;
  --user)
    [ -z "${SUDO_USER:-}" ] || fail "--user needs no sudo" "run it again without sudo"
    prefix=$HOME/.local
    ;;
  --uninstall) uninstall=yes ;;
  -h | --help) usage && exit ;;
  *) usage >&2 && exit 2 ;;
  esac
  shift
done
case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac
program=$prefix/bin/axiowl
# The files besides the program that were installed, one a line.
list=$prefix/share/axiowl-files

remove_listed() {
  [ -e "$list" ] || return 0
  while IFS= read -r file; do rm -f "$prefix/$file"; done <"$list"
  rm "$list"
}

if [ -n "$uninstall" ]; then
  [ -e "$program" ] || fail "$program does not exist" "pass the --prefix or --user that it was installed with"
  [ -w "$prefix/bin" ] || fail "$prefix/bin cannot be written" "run this with sudo"
  as_user "$(quote "$program") uninstall"
  remove_listed
  rm "$program"
  echo "removed $program"
  exit
fi

if ! mkdir -p "$prefix/bin" 2>/dev/null || [ ! -w "$prefix/bin" ]; then
  fail "$prefix/bin cannot be written" "run this with sudo, or pass --user"
fi

extras=''
if [ -n "$source" ]; then
  [ -f "$source" ] || fail "$source does not exist" "pass --from the path of an axiowl binary"
elif [ -f "$here/bin/axiowl" ]; then
  source=$here/bin/axiowl extras=yes
elif [ -f "$here/../node/Cargo.toml" ]; then
  built=$(as_user 'mktemp -d')
  trap 'rm -rf "$built"' EXIT
  as_user "cargo install --locked --path $(quote "$here/../node") --root $(quote "$built")" ||
    fail "the build failed" "it needs Rust and a C compiler; or pass --from FILE"
  source=$built/bin/axiowl sum=$(checksum "$built/bin/axiowl")
else
  fail "there is no binary to install" "run this from the tarball or a checkout, or pass --from FILE"
fi
if [ -z "$sum" ]; then
  [ -f "$source.sha256" ] || fail "$source.sha256 does not exist" "pass the file's checksum as --sha256 SUM"
  sum=$(cut -d ' ' -f 1 "$source.sha256" | tr -d '\r')
fi

# A running program cannot be written to, but it can be renamed over; those that run keep the old one.
staged=$program.new.$$
trap 'rm -rf "$staged" ${built:+"$built"}' EXIT
cp "$source" "$staged"
chmod 755 "$staged"
[ "$(checksum "$staged")" = "$(printf %s "$sum" | tr A-F a-f)" ] || fail "the checksum of $source is not $sum" "fetch the file again"
version=$("$staged" --version) || fail "$source does not run on this machine" "use a binary for $(uname -sm), or build the checkout"
mv -f "$staged" "$program"

if [ -n "$extras" ]; then
  remove_listed
  mkdir -p "$prefix/share"
  (cd "$here" && find lib share -type f) >"$list"
  while IFS= read -r file; do
    mkdir -p "$(dirname "$prefix/$file")"
    install -m 644 "$here/$file" "$prefix/$file"
  done <"$list"
  # systemd reads a unit's program from this line, in quotes, and takes `%` for the start of a specifier.
  escaped=$(printf %s "$program" | sed 's/[\\"]/\\&/g; s/%/%%/g; s/[\\&|]/\\&/g')
  unit=share/systemd/user/axiowl.service
  sed "s|^ExecStart=.*|ExecStart=\"$escaped\" serve|" "$here/$unit" >"$prefix/$unit"
fi
echo "installed $version as $program"

[ -z "$set_up" ] || as_user "$(quote "$program") install ${SUDO_USER:+--new-terminal}$providers"

printf '%s\n' \
  '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"install.sh","version":"0"}}}' \
  '{"jsonrpc":"2.0","method":"notifications/initialized"}' \
  '{"jsonrpc":"2.0","id":2,"method":"tools/list"}' |
  as_user "$(quote "$program") mcp-server" | grep '"name":"axiowl_send_message"' >/dev/null ||
  fail "the MCP server does not offer axiowl_send_message" "run \`$program doctor\`"
echo "its MCP server offers axiowl_send_message"

case :$PATH: in
*":$prefix/bin:"*) ;;
*) echo "note: $prefix/bin is not on your PATH" >&2 ;;
esac
