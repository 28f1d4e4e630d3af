#!/usr/bin/env bash
# Installs or upgrades Troika as a service, from a checkout or from a bundle: install.sh [EXTRA]
# Each install gets a folder of its own, and one link is moved at the end, so a job that starts meanwhile is served.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
extra=${1:+[$1]}
[[ $(id -u) == 0 ]] || { echo "install.sh needs root. Without a service, pip install . in a venv does." >&2; exit 2; }
umask 022

if [[ -d $here/wheels ]]; then
    package=(--no-index --find-links "$here/wheels" "troika-tuner$extra") unit=$here/troika.service
else
    package=(--constraint "$here/../constraints.txt" "$here/..$extra") unit=$here/../systemd/troika.service
fi
mkdir -p /opt/troika /etc/troika
release=$(mktemp -d "/opt/troika/release-$(date +%F)-XXXX")
chmod 755 "$release"
trap 'rm -rf "$release"' EXIT
"${PYTHON:-python3}" -m venv "$release"
"$release/bin/pip" install --quiet --disable-pip-version-check "${package[@]}"
"$release/bin/troika" --help >/dev/null

id troika >/dev/null 2>&1 || useradd --system --user-group --home-dir /var/lib/troika --shell /usr/sbin/nologin troika
install -d -o troika -g troika -m 711 /var/lib/troika
previous=$(readlink /opt/troika/current || true)
if [[ $previous && -s /var/lib/troika/troika.db && -e /etc/troika/troika.toml ]]; then
    runuser -u troika -- "$previous/bin/troika" backup --config /etc/troika/troika.toml \
        "/var/lib/troika/before-${release##*/}.db"
fi

ln -sfn "$release" /opt/troika/next
mv -T /opt/troika/next /opt/troika/current
trap - EXIT
ln -sf /opt/troika/current/bin/troika{,-agent} /usr/local/bin/
install -D -m 644 "$unit" /etc/systemd/system/troika.service
if [[ -d /run/systemd/system ]]; then
    systemctl daemon-reload
    systemctl try-restart troika
fi
for old in /opt/troika/release-*; do
    [[ $old == "$release" || $old == "$previous" ]] || rm -rf "$old"
done
if [[ $previous ]]; then
    echo "Upgraded. The release before it stays in $previous."
else
    echo "Installed. In /etc/troika, run troika-agent probe and troika init, then systemctl enable --now troika."
fi
