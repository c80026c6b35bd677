#!/usr/bin/env bash
# Usage: run.sh SECONDS DIRECTORY TARGET...
# Shares the seconds among the targets. Each line of seeds/TARGET.txt is a first input.
set -u
seconds=$1 directory=$2
shift 2
each=$((seconds > $# ? seconds / $# : 1)) failed=0

for target in "$@"; do
    corpus=$directory/corpus/$target seeds=$(dirname "$0")/seeds/$target.txt
    log=$directory/$target.log number=0
    mkdir -p "$corpus"
    if [[ -f $seeds ]]; then
        while IFS= read -r line; do
            ((++number))
            printf %s "$line" >"$corpus/seed-$number"
        done <"$seeds"
    fi
    if "$directory/fuzz_$target" -max_total_time="$each" -max_len=4096 -timeout=20 \
        -seed="${FUZZ_SEED:-1}" -artifact_prefix="$directory/$target-" "$corpus" >"$log" 2>&1; then
        echo "pass $target ($(tail -n 1 "$log"))"
    else
        grep -v '^#[0-9]' "$log" | tail -n 60
        echo "FAIL $target"
        ((++failed))
    fi
done
echo "$(($# - failed)) passed, $failed failed"
((failed == 0))
