#!/bin/sh
# Prints the C source of the table that assets.h declares, for the files given.
set -eu

echo '#include "api/routes/assets.h"'
echo 'const struct asset assets[] = {'
for file in "$@"; do
    echo "{\"${file##*/}\", $(wc -c <"$file"), (const unsigned char[]){"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '0}},'
done
echo '{0}};'
