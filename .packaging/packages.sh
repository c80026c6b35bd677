#!/bin/sh
# Usage: packages.sh check|install PACKAGE[:PROOF]...
#
# Names the Debian packages that are missing and, if asked to and where apt exists, installs them.
# PROOF is a header or a command (by default the package's name) which shows that the software is
# here by other means: built by hand, say, or on a system without dpkg.
set -eu

is_present() {
    case $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) in
    installed*) return 0 ;;
    esac
    # shellcheck disable=SC2086 # CC and CPPFLAGS may each hold several words.
    case $2 in
    *.h) echo "#include <$2>" | ${CC:-cc} ${CPPFLAGS:-} -E - >/dev/null 2>&1 ;;
    *) PATH=$PATH:/usr/sbin:/sbin command -v "$2" >/dev/null ;;
    esac
}

stop() {
    printf '%s\n' "$@" >&2
    exit 1
}

action=$1
shift
missing=
for entry in "$@"; do
    is_present "${entry%%:*}" "${entry#*:}" || missing="$missing ${entry%%:*}"
done
[ -n "$missing" ] || exit 0

echo "Missing packages:$missing" >&2
command -v apt-get >/dev/null ||
    stop "Those are their Debian names. Install this system's equivalents, then run make again."
sudo=
[ "$(id -u)" = 0 ] || sudo="sudo "
[ "$action" = install ] || stop "Install them with: ${sudo}apt-get install$missing"
[ -z "$sudo" ] || command -v sudo >/dev/null ||
    stop "There is no sudo here. As root, run: apt-get install$missing"

echo "Installing them with ${sudo}apt-get." >&2
# One unreachable repository fails the update, though the others may hold all that we need.
$sudo apt-get -qq update || true
# shellcheck disable=SC2086 # One word a package.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 \
    -o Dpkg::Use-Pty=0 install --no-install-recommends $missing >/dev/null
