# shellcheck shell=bash
# What the deployment tests share: TAP, a scratch directory, and a minimal system to try things in.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
PATH=$PATH:/usr/sbin:/sbin

work=$(mktemp -d)
checks=0
failures=0

# Ends the background jobs and gives the verdict.
finish() {
    local status=$? job
    for job in $(jobs -pr); do
        kill "$job"
    done
    wait
    rm -rf --one-file-system "$work"
    echo "1..$checks"
    exit $((status != 0 || failures > 0))
}
trap finish EXIT

# Usage: check DESCRIPTION COMMAND...   The command's output is shown only if it fails.
check() {
    if "${@:2}" >"$work/check.log" 2>&1; then
        echo "ok $((++checks)) - $1"
    else
        echo "not ok $((++checks)) - $1"
        tail -n 60 "$work/check.log" | sed 's/^/# /'
        ((++failures))
        return 1
    fi
}

# Usage: prints PATTERN COMMAND...   The whole output must match the glob.
prints() {
    local output
    output=$("${@:2}" 2>&1)
    # shellcheck disable=SC2053 # It is a pattern.
    [[ $output == $1 ]] || ! echo "${*:2} printed '$output', not '$1'"
}

# Usage: eventually COMMAND...   Tries for PATIENCE seconds, 30 unless set.
eventually() {
    local deadline=$((SECONDS + ${PATIENCE:-30}))
    while ((SECONDS < deadline)); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.1
    done
    "$@"
}

# Usage: bootstrap DIRECTORY   Installs there the least of this machine's own release that has apt.
bootstrap() {
    local release mirror
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $release" 'Component: main')
    [[ $mirror ]] || ! echo "apt knows no mirror of $release: run apt-get update" || return
    local components=main
    [[ $(sed -n 's/^ID=//p' /etc/os-release) != ubuntu ]] || components+=,universe
    debootstrap --variant=minbase --components=$components "$release" "$1" "${mirror%%$'\n'*}" ||
        return
    # It must reach the mirror as this machine does.
    apt-config dump | sed -nE '/^Acquire::(Check-|https?::Proxy )/p' >"$1/etc/apt/apt.conf.d/90host"
    rm -f "$1"/var/cache/apt/archives/*.deb
}
