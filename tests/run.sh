#!/usr/bin/env bash
# Runs each test program given, reads its TAP, and ends with "N passed, N failed".
# The programs mostly wait, so TEST_JOBS of them (3 unless set) run at a time.
set -u
export CMOCKA_MESSAGE_OUTPUT=TAP

results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT

# Prints the verdict on one program, and adds its counts to $results/counts.
run_program() {
    local program=$1 log=$results/$BASHPID started=$SECONDS status good bad skipped
    # timeout ends the program's whole process group, and passes on a Ctrl-C that we forward.
    timeout --kill-after 5 300 "$program" >"$log" 2>&1 </dev/null &
    trap 'kill $!' TERM
    wait $!
    status=$?
    skipped=$(grep -aciE '^(not )?ok .*# SKIP' "$log")
    good=$(grep -a '^ok ' "$log" | grep -acvi '# SKIP')
    bad=$(grep -a '^not ok ' "$log" | grep -acvi '# SKIP')
    # A crash, a sanitizer's report or an empty run is a failure that TAP does not show.
    if ((bad == 0 && (status != 0 || good + skipped == 0))); then
        bad=1
    fi
    echo "$good $bad" >>"$results/counts"
    if ((bad > 0)); then
        printf '\nFAIL %s (exit status %d)\n' "$program" "$status" >>"$log"
        flock "$results" cat "$log"
    else
        ((skipped > 0)) || skipped=
        echo "pass $program ($good tests, ${skipped:+$skipped skipped, }$((SECONDS - started)) s)"
    fi
}

trap 'kill $(jobs -pr); exit 130' INT TERM
touch "$results/counts"
running=0
for program in "$@"; do
    if ((running++ >= ${TEST_JOBS:-3})); then
        wait -n
    fi
    run_program "$program" &
done
wait

awk -v programs=$# '
    { passed += $1; failed += $2 }
    END {
        failed += programs - NR
        printf "%d passed, %d failed\n", passed, failed
        exit failed > 0 || passed == 0
    }' "$results/counts"
