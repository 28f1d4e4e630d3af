#!/usr/bin/env bash
# Tunes TeraSort on a real Hadoop on this machine, from Hadoop's stock job settings. It works in the folder given.
set -euo pipefail
examples=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: demo.sh FOLDER}"
cd "$1"

sandbox=$(mktemp -d "${TMPDIR:-/tmp}/troika-demo.XXXXXX")
trap 'troika sandbox down --dir "$sandbox" >/dev/null && rm -rf "$sandbox" && echo "Stopped the sandbox."' EXIT
troika sandbox up --dir "$sandbox"
. "$sandbox/env.sh"

echo "Generating 1 GB of input"
hadoop jar "$sandbox/examples.jar" teragen 10000000 /data/terasort 2>teragen.log

# With copies of the site files, the folder's commands still work once the sandbox is gone.
cp -r "$examples/troika.toml" "$sandbox/examples.jar" "$sandbox/conf" .
troika-agent probe --conf conf --input /data/terasort --force
rm -rf .troika # An earlier demo's trials were on another sandbox.
troika tune terasort
troika report --output "$PWD/report.html"
