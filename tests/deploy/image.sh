#!/usr/bin/env bash
# Builds the Dockerfile and uses the image, with no Docker engine and no image registry.
# shellcheck disable=SC2317 # The tests are called through check.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

readonly token=the-token-of-the-image-test
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker
buildah=(buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run")

build_image() {
    "${buildah[@]}" from --name base scratch &&
        bootstrap "$("${buildah[@]}" mount base)" &&
        "${buildah[@]}" commit --rm base base &&
        "${buildah[@]}" bud --pull-never --build-arg BASE=localhost/base --tag lapse . &&
        "${buildah[@]}" from --pull-never --name lapse localhost/lapse
}

# Usage: setting JQ_PATH   Prints a part of the image's configuration.
setting() {
    "${buildah[@]}" inspect --type image lapse | jq -r ".Docker.config | $1"
}

# The image listens on every interface, so it gets a network of its own with only loopback in it.
make_network() {
    unshare --net sh -c "ip link set lo up && touch '$work/network' && exec sleep 600" &
    in_network=(nsenter --target $! --net)
    eventually test -e "$work/network"
}

# Usage: run JQ_PATH [BUILDAH_OPTION...]   Runs the command that the configuration holds there.
run() {
    local command
    mapfile -t command < <(setting "$1")
    "${in_network[@]}" "${buildah[@]}" run "${@:2}" lapse -- "${command[@]}"
}

ask() {
    "${in_network[@]}" curl --disable --silent --noproxy '*' --oauth2-bearer $token "${@:2}" \
        "localhost:8080$1"
}

is_healthy() {
    run '.Healthcheck.Test[1:][]' --env LAPSE_TOKEN=$token
}

is_unhealthy() {
    is_healthy
    (($? == 1))
}

is_small() {
    local megabytes
    read -r megabytes _ < <(du -sm "$("${buildah[@]}" mount lapse)")
    echo "$megabytes MiB"
    ((megabytes <= 20))
}

start() {
    run '.Entrypoint[]' --env LAPSE_TOKEN=$token --env LAPSE_DATA_DIR=/data &
    container=$!
    eventually prints '*"ready"*' ask /readyz
    local status=$?
    server=$("${in_network[@]}" ss -Htlnp | grep -oPm1 'pid=\K\d+')
    return $status
}

stop() {
    kill "$server" && wait "$container"
}

key_outlives_a_restart() {
    stop && start && prints hello ask /keys/greeting
}

check 'the image builds' build_image || exit
check 'it is under 20 MiB' is_small
check 'it gets a private network' make_network || exit
check 'with no token it refuses to start' prints '*TOKEN*no-auth*' run '.Entrypoint[]'
check 'the health check fails while nothing listens' is_unhealthy
check 'with a token it starts' start || exit
check 'it does not run as root' prints 65532 stat -c %u "/proc/$server"
check 'it stores a key' prints 201 ask '/keys/greeting?ttl=1h' -X PUT -d hello -w '%{http_code}'
check 'it reads the key' prints hello ask /keys/greeting
check 'it refuses a wrong token' prints '*unauthorized*' ask /keys/greeting --oauth2-bearer wrong
check 'the health check passes' is_healthy
check 'a key in /data outlives a restart' key_outlives_a_restart
check 'it exits 0 on SIGTERM' stop
