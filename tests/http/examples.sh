#!/usr/bin/env bash
# Usage: examples.sh PAGE URL
# Runs the examples in a Markdown page against the server at URL, which stands for localhost:8080.
#
# In `sh` blocks, commands that start with `curl`, `sleep` or `name=$(curl` are run in one shell.
# A comment after one, or on the lines right below it, is what it must print; `...` matches
# anything, and white space is not compared exactly. With no comment it must only succeed.
# `curl -N` runs in the background, and has until the end of its block to print what it should.
set -u -o pipefail
page=$(realpath "$1")
address=${2#http://}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

strictness=()
curl() {
    command curl -qsS --noproxy '*' "${strictness[@]}" "$@"
}

squeeze() {
    tr -s '[:space:]' ' ' | sed 's/^ //; s/ $//'
}

# Whether the file holds the expected text.
matches() {
    local pattern
    pattern=$(squeeze <<<"$2" | sed 's/[][*?\\()]/\\&/g; s/ *\(\.\.\.\|…\) */*/g')
    # shellcheck disable=SC2053 # It is meant as a pattern.
    [[ $(squeeze <"$1") == $pattern ]]
}

fail() {
    printf '%s: %s\nexpected: %s\n     got: %s\n' "$page" "$1" "${2:-success}" "$(<"$3")"
    exit 1
}

eventually() {
    local give_up_at=$((SECONDS + 10))
    until "$@"; do
        ((SECONDS < give_up_at)) || return 1
        sleep 0.02
    done
}

subscribers() {
    curl "$address/stats" | jq .events.subscribers
}

more_subscribers_than() {
    (($(subscribers) > $1))
}

example='' expected='' checked=0 streams=() awaited=()

run_example() {
    local command=${example//localhost:8080/$address} before
    strictness=()
    [[ -n $expected || $command != curl* ]] || strictness=(--fail-with-body)
    if [[ $command =~ ^curl\ -[a-z]*N ]]; then
        before=$(subscribers)
        # It ends when the server stops.
        eval "$command" >"stream${#streams[@]}" 2>&1 </dev/null &
        eventually more_subscribers_than "$before" || fail "$example" '' "stream${#streams[@]}"
        streams+=("$example") awaited+=("...$expected...")
    elif [[ $command =~ ^(curl|sleep|[a-z_]+=\$\(curl)\  ]]; then
        eval "$command" >output 2>&1 </dev/null || fail "$example" "$expected" output
        [[ -z $expected ]] || matches output "$expected" || fail "$example" "$expected" output
    else
        expected=''
    fi
    [[ -z $expected ]] || checked=$((checked + 1))
    example='' expected=''
}

await_streams() {
    for i in "${!streams[@]}"; do
        eventually matches "stream$i" "${awaited[i]}" ||
            fail "${streams[i]}" "${awaited[i]}" "stream$i"
    done
}

fence='```'
while IFS= read -r line; do
    if [[ $line == '#'* ]]; then
        [[ -z $example ]] || expected+=" ${line#\#}"
        continue
    fi
    if [[ $example == *[\\\|] ]]; then
        example+=$'\n'
    else
        run_example
    fi
    example+=${line%% # *}
    [[ $line != *' # '* ]] || expected=${line#* # }
    [[ $line != "$fence" ]] || await_streams
done < <(sed -n "/^${fence}sh$/,/^$fence$/p" "$page")

((checked > 0)) || { echo "$page has no example with an expected output" && exit 1; }
