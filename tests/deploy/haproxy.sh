#!/usr/bin/env bash
# Runs docs/deploy/haproxy.cfg, unchanged, in front of real nodes. All of them use Unix sockets, so
# a node can come back at its old address with no race for a port.
# shellcheck disable=SC2317 # The tests are called through check.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

readonly keys=4000
export LAPSE_TOKEN=the-token-of-the-haproxy-test
export NODE1=unix@$work/node1 NODE2=unix@$work/node2 NODE3=unix@$work/node3
declare -A pid_of

# Usage: ask NODE_OR_PROXY PATH [CURL_OPTION...]   A path may hold a range, such as [1-9].
ask() {
    curl --disable --silent --noproxy '*' --max-time 30 --unix-socket "$work/$1" \
        --oauth2-bearer "$LAPSE_TOKEN" "${@:3}" "http://localhost$2"
}

# Like ask, but prints each reply's status, one a line.
status() {
    ask "$@" --output /dev/null --write-out '%{http_code}\n'
}

# Like ask, but prints how many replies had each status: "200:7 404:3".
tally() {
    status "$@" | sort | uniq -c | awk '{ print $2 ":" $1 }' | xargs
}

start_node() {
    "$LAPSE_BINARY" --listen "unix:$work/$1" --data-dir "$work/$1.data" --threads 1 \
        2>>"$work/$1.log" &
    pid_of[$1]=$!
    eventually prints 200 status "$1" /readyz || ! cat "$work/$1.log"
}

start_proxy() {
    BIND=unix@$work/$1 haproxy -db -f docs/deploy/haproxy.cfg &
    eventually prints 200 status "$1" /readyz
}

start_all() {
    start_node node1 && start_node node2 && start_node node3 && start_node node4 &&
        start_proxy three && NODE4=unix@$work/node4 start_proxy four
}

load_is_even() {
    prints "201:$keys" tally three "/keys/user/[1-$keys]" -X PUT -d value || return
    local node size
    for node in node1 node2 node3; do
        size=$(ask $node /stats | jq .size)
        echo "$node holds $size of $keys"
        ((size * 300 >= keys * 90 && size * 300 <= keys * 110)) || return
    done
}

fourth_node_takes_a_quarter() {
    local moved
    moved=$(status four "/keys/user/[1-$keys]" | grep -c 404)
    echo "$moved of $keys keys moved"
    ((moved * 100 >= keys * 20 && moved * 100 <= keys * 30)) &&
        prints "$moved" jq .misses <(ask node4 /stats)
}

# Thirty keys for each pair, so that two spellings cannot meet by luck.
spellings_meet() {
    prints 201:30 tally three "/keys/$1[1-30]?ttl=1h" -X PUT -d value &&
        prints 200:30 tally three "/keys/$2[1-30]"
}

is_refused() {
    prints '421 application/problem+json' ask three "$2" -X "$1" --output "$work/reply" \
        --write-out '%{http_code} %{content_type}' &&
        jq -e '.code == "spans_nodes" and (.detail | contains("/nodes/<name>/"))' "$work/reply"
}

each_node_is_reached_by_name() {
    local node
    for node in node1 node2 node3; do
        prints 201 status $node /keys/name -X PUT -d $node || return
    done
    for node in node1 node2 node3; do
        prints $node ask three /nodes/$node/keys/name &&
            prints $node jq -r '.entries[0].value' \
                <(ask three /nodes/$node/batch/get -d '{"keys":["name"]}') &&
            prints name jq -r '.keys[].key' <(ask three "/nodes/$node/keys?prefix=na&limit=10000") ||
            return
    done
}

events_stream_through() {
    ask three /nodes/node3/events --no-buffer >"$work/events" &
    eventually grep 'event: ready' "$work/events" &&
        prints 201 status three '/nodes/node3/keys/brief?ttl=1ms' -X PUT -d value &&
        eventually grep '"key":"brief"' "$work/events"
}

dead_node_answers_503() {
    prints 201:60 tally three '/keys/aging/[1-60]' -X PUT -d old || return
    local held
    held=$(status node2 '/keys/aging/[1-60]' | grep -c 200) || return
    kill -KILL "${pid_of[node2]}"
    wait "${pid_of[node2]}"
    # A proxy that starts now has never seen the node alive. Health checks, were there any, would
    # take the node off its ring within 2 s.
    start_proxy late && sleep 2.2 || return
    local proxy
    for proxy in three late; do
        prints "204:$((60 - held)) 503:$held" tally $proxy '/keys/aging/[1-60]' -X PUT -d new &&
            prints "200:$((60 - held)) 503:$held" tally $proxy '/keys/aging/[1-60]' || return
    done
    prints node_down jq -r .code <(ask three /nodes/node2/stats)
}

# Each key must hold the last value whose write was acknowledged.
returning_node_is_not_stale() {
    local expected
    expected=$(status late '/keys/aging/[1-60]' -X PUT -d new | sed 's/204/new/; s/503/old/')
    start_node node2 &&
        prints "$expected" ask three '/keys/aging/[1-60]' --write-out '\n' &&
        prints "$expected" ask late '/keys/aging/[1-60]' --write-out '\n'
}

nodes_stop_cleanly() {
    local node
    for node in "${!pid_of[@]}"; do
        kill "${pid_of[$node]}"
        wait "${pid_of[$node]}" || ! cat "$work/$node.log" || return
    done
}

check 'HAProxy starts with three nodes, and with four' start_all || exit
check 'load is even within 10%' load_is_even
check 'a fourth node takes about a quarter of the keys, and no other key moves' \
    fourth_node_takes_a_quarter
check 'a/b and a%2Fb reach one node' spellings_meet a/b a%2Fb
check 'a+b and a%2Bb reach one node' spellings_meet a+b a%2Bb
check 'escapes in either letter case reach one node' spellings_meet %E6%97%A5 %e6%97%a5
check 'a plus after an escaped question mark stays a plus' spellings_meet q%3Fa+b q%3fa%2Bb
check 'a broken escape gets the error of a node' prints '*bad_key*' ask three /keys/x%zz
check 'the nodes still check the token' \
    prints 401 status three /keys/user/1 --oauth2-bearer wrong

for route in 'POST /batch/get' 'POST /batch/put' 'POST /batch/delete' 'GET /keys?prefix=user/' \
    'DELETE /keys?prefix=user/' 'DELETE /keys?all=true' 'GET /events' 'GET /stats' 'GET /metrics' \
    'GET /monitors' 'POST /monitors/ttl/stop' 'GET /' 'GET /nodes/node4/stats' 'GET /nodes//stats'; do
    check "$route is refused, with the way out" is_refused "${route% *}" "${route#* }"
done
check 'each node is reached by its name' each_node_is_reached_by_name
check "a node's events stream through" events_stream_through

check "a dead node's keys answer 503, and the others go on" dead_node_answers_503
check 'a node that returns causes no stale read' returning_node_is_not_stale
check 'every node stops cleanly' nodes_stop_cleanly
