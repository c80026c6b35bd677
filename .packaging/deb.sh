#!/bin/sh
# Usage: deb.sh DIRECTORY VERSION
#
# Packages what `make install` put in DIRECTORY/files, and leaves the .deb beside DIRECTORY.
# DEBFULLNAME and DEBEMAIL name the maintainer; otherwise it is the author of the last commit.
set -eu
directory=$1
version=$2

last_commit() {
    git log -1 --format="$1" 2>/dev/null || echo "$2"
}

name=${DEBFULLNAME:-$(last_commit %an "$(id -un)")}
maintainer="$name <${DEBEMAIL:-$(last_commit %ae "$(id -un)@$(uname -n)")}>"

cp -R .packaging/debian "$directory"
cp -R README.md docs "$directory"
cd "$directory"
# debhelper puts the unit wherever this release keeps them, and writes the scripts that start it.
mv files/usr/lib/systemd/system/lapse.service debian
rm -r files/usr/lib
sed -i "1a Maintainer: $maintainer" debian/control
cat >debian/changelog <<END
lapse ($version) unstable; urgency=medium

  * Lapse $version.

 -- $maintainer  $(last_commit %aD "$(date -R)")
END
# With no source package to build, the Makefile's own check stands in for Build-Depends.
DEB_BUILD_OPTIONS=noautodbgsym MAKEFLAGS='' dpkg-buildpackage --build=binary --no-sign \
    --no-check-builddeps --no-pre-clean
