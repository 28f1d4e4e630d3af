#!/usr/bin/env bash
# Removes Troika's service and programs. Its configuration and store stay, unless --purge is given.
set -euo pipefail
[[ $# == 0 || $* == --purge ]] || { echo "usage: uninstall.sh [--purge]" >&2; exit 2; }
[[ $(id -u) == 0 ]] || { echo "uninstall.sh needs root." >&2; exit 2; }

[[ ! -d /run/systemd/system || ! -e /etc/systemd/system/troika.service ]] || systemctl disable --now troika
rm -f /etc/systemd/system/troika.service
[[ ! -d /run/systemd/system ]] || systemctl daemon-reload
for program in /usr/local/bin/troika{,-agent}; do
    [[ $(readlink "$program") != /opt/troika/current/* ]] || rm "$program"
done
rm -rf /opt/troika/release-* /opt/troika/current /var/cache/troika
rmdir /opt/troika 2>/dev/null || true
if [[ $# == 1 ]]; then
    rm -rf /etc/troika /var/lib/troika
    ! id troika >/dev/null 2>&1 || userdel troika
fi
echo "Removed. Jobs that follow the manual's recipes now start on their own settings."
