#!/bin/sh
# Usage: image-root.sh PROGRAM DIRECTORY
#
# Fills DIRECTORY with all that the image holds: the program, the libraries that it loads, and
# their licences and package records, which is where vulnerability scanners look.
set -eu
root=$2
records=$root/var/lib/dpkg/status.d

install -D -s "$1" "$root/usr/bin/lapse"
install -D -m 644 /etc/os-release "$root/etc/os-release"
install -d "$records"
install -d -m 700 -o 65532 -g 65532 "$root/data"

for library in $(ldd "$1" | grep -o '/[^ ]*'); do
    install -D "$library" "$root$library"
    # dpkg may know the file under /lib or under /usr/lib.
    file=$(realpath "$library")
    package=$(dpkg-query --search "*${file#/usr}" | sed 's/:.*//; q')
    dpkg-query --status "$package" >"$records/$package"
    install -D -m 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
done
