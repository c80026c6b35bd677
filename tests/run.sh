#!/usr/bin/env bash
# Runs each test program given, reads its TAP, and ends with "N passed, N failed".
set -u
export CMOCKA_MESSAGE_OUTPUT=TAP

passed=0
failed=0
for program in "$@"; do
    started=$SECONDS
    output=$(timeout 300 "$program" 2>&1 </dev/null)
    status=$?
    good=$(grep -c '^ok ' <<<"$output")
    bad=$(grep -c '^not ok ' <<<"$output")
    # A crash, a sanitizer's report or an empty run is a failure that TAP does not show.
    if ((bad == 0 && (status != 0 || good == 0))); then
        bad=1
    fi
    if ((bad > 0)); then
        printf '%s\nFAIL %s (exit status %d)\n' "$output" "$program" "$status"
    else
        printf 'pass %s (%d tests, %d s)\n' "$program" "$good" $((SECONDS - started))
    fi
    passed=$((passed + good))
    failed=$((failed + bad))
done
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
