#!/bin/sh
# Prints the manual page of the program given. The options, and the notes that follow them, come
# from its --help.
set -eu
help=$("$1" --help)

cat <<END
.TH LAPSE 1 "" "$("$1" --version)"
END
cat <<'END'
.SH NAME
lapse \- HTTP key-value cache with exact expiry
.SH SYNOPSIS
.B lapse
.RI [ OPTION ]...
.SH DESCRIPTION
.B lapse
keeps values in memory under keys, serves them over HTTP, and removes each one when its time to live
ends.
It stays in the foreground, logs to standard error, and stops cleanly on SIGTERM or SIGINT.
A running service describes its API at /openapi.yaml and has a dashboard at /.
.SH OPTIONS
END
printf '%s\n' "$help" | sed -E '
    1,/^Options:$/d
    s/\\/\\e/g
    s/-/\\-/g
    s/^$/.PP/
    s/^  (\\-[^ ]+)( [^ ]+)? +/.TP\n\\fB\1\\fI\2\\fR\n/
    s/^ +/\\\&/'
cat <<'END'
.SH EXIT STATUS
0 after a clean stop, 2 for a bad option, and 1 for any other failure.
.SH FILES
.TP
.I /etc/default/lapse
The variables that lapse.service starts it with.
.SH EXAMPLES
.EX
lapse \-\-max\-memory 1g &
curl \-X PUT \(aqlocalhost:8080/keys/greeting?ttl=30s\(aq \-d hello
curl localhost:8080/keys/greeting
.EE
END
