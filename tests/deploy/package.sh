#!/usr/bin/env bash
# Takes a new user's path through the last commit on a minimal system: make, make run, make test,
# make deb and make install. Then boots systemd there, and uses each installed service.
# shellcheck disable=SC2317 # The tests are called through check.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

readonly builder=$work/builder clean=$work/clean checkout=/home/user/lapse
readonly token=the-token-of-the-package-test
nspawn=(systemd-nspawn --quiet --register=no --console=pipe --link-journal=no)
[[ -d /run/systemd/system ]] || nspawn+=(--keep-unit)
as_user=("${nspawn[@]}" --directory "$builder" --user user --chdir "$checkout" --as-pid2)

# Usage: as_root SYSTEM COMMAND...
as_root() {
    "${nspawn[@]}" --directory "$1" --setenv DEBIAN_FRONTEND=noninteractive "${@:2}" </dev/null
}

# Usage: add SYSTEM PACKAGE...
add() {
    as_root "$1" apt-get -qq update &&
        as_root "$1" apt-get -qq install --no-install-recommends "${@:2}"
}

make_as_user() {
    "${as_user[@]}" make "$@" </dev/null
}

prepare() {
    bootstrap "$clean" && cp -a "$clean" "$builder" && add "$builder" make sudo &&
        as_root "$builder" useradd --create-home user &&
        echo 'user ALL=(ALL) NOPASSWD: ALL' >"$builder/etc/sudoers.d/user" &&
        git -c safe.directory='*' clone --quiet --no-hardlinks . "$builder$checkout" &&
        as_root "$builder" chown -R user: $checkout
}

make_only_names_packages() {
    prints 'Missing packages:*libmicrohttpd-dev*sudo apt-get install*Error 1*' make_as_user &&
        [[ ! -e $builder/usr/bin/gcc ]]
}

make_run_serves() {
    "${as_user[@]}" make run ARGS='--listen 127.0.0.1:0' >"$work/run.log" 2>&1 </dev/null &
    local make=$! url
    PATIENCE=600 eventually grep -E 'listening on|^make: \*\*\*' "$work/run.log"
    url=$(grep -oP 'listening on \K\S+' "$work/run.log") || ! cat "$work/run.log" || return
    prints '*"ok"*' curl --disable --silent --noproxy '*' "$url/healthz"
    local status=$?
    kill $make
    wait $make
    return $status
}

uninstall_undoes_install() {
    local staged=(PREFIX=/opt/lapse DESTDIR=/home/user/staged) root=$builder/home/user/staged
    make_as_user install "${staged[@]}" &&
        [[ -x $root/opt/lapse/bin/lapse ]] &&
        grep -x ExecStart=/opt/lapse/bin/lapse "$root/opt/lapse/lib/systemd/system/lapse.service" &&
        make_as_user uninstall "${staged[@]}" &&
        prints '' find "$root" -type f
}

build_package() {
    add "$builder" git && make_as_user deb &&
        cp "$builder$checkout"/build/lapse_*.deb "$clean/root/lapse.deb"
}

install_and_drop_checkout() {
    "${as_user[@]}" sudo make install </dev/null && rm -r "${builder:?}$checkout"
}

# Usage: boot SYSTEM   Starts its systemd, on a network of its own.
boot() {
    add "$1" systemd curl man-db || return
    "${nspawn[@]}" --directory "$1" --private-network --boot </dev/null >/dev/null &
    machine=$!
    eventually prints '@(running|degraded)' booted systemctl is-system-running
}

booted() {
    local init
    read -r init _ <"/proc/$machine/task/$machine/children"
    nsenter --target "$init" --all env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"
}

shut_down() {
    kill "$machine" && wait "$machine"
}

ask() {
    booted curl --silent "${@:2}" "localhost:8080$1"
}

serves() {
    eventually prints '*"ready"*' ask /readyz || ! booted journalctl --unit lapse || return
    prints '20[14]' ask /keys/greeting -X PUT -d hello --write-out '%{http_code}' &&
        prints hello ask /keys/greeting &&
        prints '*<html*' ask / &&
        prints '*openapi: 3.1*' ask /openapi.yaml
}

enable_and_serve() {
    booted systemctl enable --now lapse && serves
}

manual_has_every_option() {
    local manual options option
    manual=$(booted man --nh lapse) || return
    options=$(booted lapse --help | grep -oE -- '--[a-z-]+') || return
    for option in $options; do
        [[ $manual == *"$option"* ]] || ! echo "$option is missing" || return
    done
}

runs_locked_down() {
    local pid
    pid=$(booted systemctl show --value --property MainPID lapse)
    prints $'*Uid:\t[1-9]*CapBnd:\t0000000000000000*NoNewPrivs:\t1*' booted cat "/proc/$pid/status" &&
        prints '' booted systemd-analyze verify lapse.service &&
        booted systemd-analyze security --threshold 15 lapse.service
}

settings_apply() {
    sed -i 's/^#LAPSE_DATA_DIR/LAPSE_DATA_DIR/' "$clean/etc/default/lapse" &&
        booted systemctl restart lapse && serves || return
    sed -i "s/^#LAPSE_LISTEN/LAPSE_LISTEN/; s/^#LAPSE_TOKEN=/LAPSE_TOKEN=$token/" \
        "$clean/etc/default/lapse" && booted systemctl restart lapse &&
        eventually prints hello ask /keys/greeting --oauth2-bearer $token &&
        prints '*unauthorized*' ask /keys/greeting
}

starts_on_a_backup_that_root_restored() {
    booted sh -c 'systemctl stop lapse && cp -r /var/lib/lapse/. /root/backup &&
        rm /var/lib/lapse/* && cp /root/backup/* /var/lib/lapse && systemctl start lapse' &&
        eventually prints hello ask /keys/greeting --oauth2-bearer $token
}

# Longer than systemd's default limit of five starts.
waits_for_its_name_to_resolve() {
    sed -i 's/^LAPSE_LISTEN=.*/LAPSE_LISTEN=cache.test:8080/' "$clean/etc/default/lapse" &&
        booted systemctl restart lapse &&
        eventually prints '@([6-9]|[1-9][0-9])' booted systemctl show --value -p NRestarts lapse &&
        echo '127.0.0.1 cache.test' >>"$clean/etc/hosts" &&
        eventually prints hello ask /keys/greeting --oauth2-bearer $token
}

an_access_file_changes_with_no_restart() {
    local file=/etc/lapse/access.json
    install -D -m 644 /dev/stdin "$clean/etc/systemd/system/lapse.service.d/override.conf" <<END
[Service]
SupplementaryGroups=lapse-tokens
Environment=LAPSE_ACCESS_FILE=$file
END
    install -D -m 640 /dev/stdin "$clean$file" <<<'[]'
    booted groupadd --system lapse-tokens && booted chgrp lapse-tokens $file &&
        booted systemctl daemon-reload && booted systemctl restart lapse &&
        eventually prints '*unauthorized*' ask /keys/greeting --oauth2-bearer added &&
        echo '[{"token":"added","allow":"read"}]' >"$clean$file" &&
        eventually prints hello ask /keys/greeting --oauth2-bearer added
}

# The additions to the unit that docs/deploy/README.md suggests.
drop_in_applies() {
    install -D -m 600 /dev/stdin "$clean/etc/lapse/token" <<<"$token-in-a-file"
    install -D -m 644 /dev/stdin "$clean/etc/systemd/system/lapse.service.d/override.conf" <<END
[Service]
LoadCredential=token:/etc/lapse/token
Environment=LAPSE_TOKEN_FILE=%d/token LAPSE_LISTEN=unix:/run/lapse/socket
UMask=0000
END
    : >"$clean/etc/default/lapse"
    local request=(booted runuser -u nobody -- curl --silent --unix-socket /run/lapse/socket)
    booted systemctl daemon-reload && booted systemctl restart lapse &&
        eventually prints '*unauthorized*' "${request[@]}" localhost/stats &&
        prints '*"size"*' "${request[@]}" --oauth2-bearer $token-in-a-file localhost/stats
}

purge_stops_it() {
    booted dpkg --purge lapse && prints inactive booted systemctl is-active lapse
}

check 'a minimal system has only make, sudo and a clone' prepare || exit
check 'make names the missing packages, and installs none' make_only_names_packages
check 'make run alone gives a service' make_run_serves || exit
check 'make test alone passes' make_as_user test
check 'make install and uninstall honour PREFIX and DESTDIR' uninstall_undoes_install
check 'make deb alone gives a package' build_package || exit
check 'it needs libmicrohttpd 0.9.75' prints '*libmicrohttpd12 (>= 0.9.75)*' \
    dpkg-deb --field "$clean/root/lapse.deb" Depends
check 'lintian has no complaint' lintian --allow-root --fail-on error,warning "$clean/root/lapse.deb"

check 'make install works, and the checkout is removed' install_and_drop_checkout || exit
check 'that system boots' boot "$builder" || exit
check 'its service runs' enable_and_serve
check 'it shuts down' shut_down

check 'the package installs on a system with no build tools' add "$clean" /root/lapse.deb || exit
check 'that system boots' boot "$clean" || exit
check 'its service starts by itself' serves
check 'the service is locked down' runs_locked_down
check 'the manual has every option' manual_has_every_option
check '/etc/default/lapse sets a journal and a token' settings_apply
check 'it starts on a backup that root restored' starts_on_a_backup_that_root_restored
check 'it waits for its name to resolve' waits_for_its_name_to_resolve
check 'an access file changes with no restart' an_access_file_changes_with_no_restart
check 'a drop-in sets a token file and a Unix socket' drop_in_applies
check 'purging the package stops the service' purge_stops_it
check 'it shuts down' shut_down
