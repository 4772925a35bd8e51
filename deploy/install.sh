#!/bin/bash
# Installs or upgrades station-edge on a Debian gateway. docs/how-to/operations.md says what goes where.
set -euo pipefail
umask 022

usage="Usage: install.sh [--train] [--root DIR]
Install or upgrade station-edge. The config, secrets, store and models are kept.
  --train     also install edge-train and the retraining timer
  --root DIR  install under DIR and start nothing, as a trial
In a folder made by build-wheels.sh it needs no network. PYTHON names another interpreter."

source=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-/usr/bin/python3} # not one in a home folder, which the units cannot see
root='' parts=(agent) unfinished=()

fail() { echo "error: $*" >&2 && exit 1; }
say() { echo "$*" >&2; }
systemd_runs() { [ -z "$root" ] && [ -d /run/systemd/system ]; }

read_arguments() {
    local train=''
    while [ $# -gt 0 ]; do
        case $1 in
        --train) train=yes ;;
        --root) shift && root=$(realpath -m -- "${1:?needs a folder after --root}") && root=${root%/} ;;
        -h | --help) echo "$usage" && exit ;;
        *) fail "unknown argument $1; see install.sh --help" ;;
        esac
        shift
    done
    programs=$root/opt/station-edge settings=$root/etc/station-edge data=$root/var/lib/station-edge
    # Once there, it is always upgraded too, since both parts must agree on the bundle format.
    if [ -n "$train" ] || [ -L "$programs/train" ]; then parts+=(train); fi
}

check_machine() {
    [ -n "$root" ] || [ "$(id -u)" = 0 ] || fail "installing needs root; run it with sudo"
    command -v systemd-sysusers >/dev/null || fail "systemd is missing; apt-get install systemd"
    "$python" -c 'import sys, ensurepip; assert sys.version_info >= (3, 11)' 2>/dev/null ||
        fail "$python must be Python 3.11 or later, with venv; apt-get install python3-venv, or set PYTHON"
    "$python" -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null ||
        fail "LightGBM needs libgomp; apt-get install libgomp1"
    [ -d "$source/wheels" ] || return 0

    local version arch extra here
    read -r version arch extra <"$source/wheels/built-for"
    here="$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])') $(uname -m)"
    [ "$version $arch" = "$here" ] ||
        fail "$source/wheels is for Python $version $arch, and this is $here; run build-wheels.sh for it"
    [ "${parts[-1]}" = agent ] || [ "$extra" = train ] ||
        fail "$source/wheels lacks the training libraries; run build-wheels.sh with --train"
}

# Each part has two slots. The new one is built beside the one in use, which a failure leaves alone.
spare_slot() {
    if [ "$(readlink "$programs/$1")" = "$1-a" ]; then echo "$programs/$1-b"; else echo "$programs/$1-a"; fi
}

build() {
    local slot extra='[plant]' from=("$source")
    slot=$(spare_slot "$1")
    [ "$1" = agent ] || extra='[train]'
    [ ! -d "$source/wheels" ] || from=(--no-index --find-links "$source/wheels" "$source"/wheels/station_edge-*.whl)
    say "Building $slot"
    unfinished+=("$slot")
    "$python" -m venv --clear "$slot"
    from[-1]+=$extra
    "$slot/bin/pip" install --quiet --disable-pip-version-check "${from[@]}" ||
        fail "pip could not install station-edge$extra, for the reason above; nothing was changed"
}

try_new_agent() {
    "$(spare_slot agent)/bin/python" -I - "$settings/station.toml" <<'PYTHON' || fail "the new release would not start; nothing was changed"
import pathlib, sys
import edge_agent.bridge.bacnet, edge_agent.bridge.modbus, edge_agent.daemon.service
from edge_agent.config import load_config
from edge_agent.core.errors import ConfigError

try:
    if (config := pathlib.Path(sys.argv[1])).exists():
        load_config(config)
except ConfigError as error:
    sys.exit(f"The new release cannot use {error}")
PYTHON
}

add_user_and_folders() {
    install -D -m 644 "$source/systemd/station-edge.sysusers" "$root/etc/sysusers.d/station-edge.conf"
    systemd-sysusers ${root:+"--root=$root"} "$root/etc/sysusers.d/station-edge.conf"
    local owner name
    owner=$(grep '^station-edge:' "$root/etc/passwd" | cut -d: -f3,4)
    mkdir -p "$settings" "${data%/*}"
    for name in "$data" "$data/state" "$data/models"; do
        [ -e "$name" ] && continue
        mkdir -m 750 "$name"
        [ "$(id -u)" != 0 ] || chown --no-dereference "$owner" "$name"
    done
    # With these links, a config's relative paths mean the same here as in any folder.
    for name in state models; do
        [ -e "$settings/$name" ] || ln -sfT "../../var/lib/station-edge/$name" "$settings/$name"
    done
    [ -e "$settings/station.toml" ] || install -m 644 "$source/deploy/station.sample.toml" "$settings/station.toml"
    install -d -m 700 "$settings/secrets"
}

switch_over() {
    local part old=() units=(edge-agent.service edge-bridge.service)
    [ "${parts[-1]}" = agent ] || units+=(edge-retrain.service edge-retrain.timer)
    unfinished=()
    for part in "${parts[@]}"; do
        ln -sfT "$(basename "$(spare_slot "$part")")" "$programs/next"
        mv -T "$programs/next" "$programs/$part"
        old+=("$(spare_slot "$part")")
    done
    for part in edge-agent edge-train; do
        install -D -m 755 "$source/deploy/launcher.sh" "$root/usr/local/bin/$part"
    done
    install -D -m 644 -t "$root/etc/systemd/system" "${units[@]/#/$source/systemd/}"
    if systemd_runs; then
        systemctl daemon-reload
        [ "${parts[-1]}" = agent ] || systemctl stop edge-retrain.service
        # Only those that run: a new gateway waits until its config is written.
        systemctl try-restart edge-agent.service edge-bridge.service
    fi
    rm -rf "${old[@]}"
}

read_arguments "$@"
check_machine
mkdir -p "$programs"
exec 9<"$programs"
flock --nonblock 9 || fail "another install.sh is working in $programs; wait for it"
trap 'rm -rf "${unfinished[@]}"' EXIT
next="Next: edge-agent status --config $settings/station.toml"
[ -e "$settings/station.toml" ] || next="Next: edit $settings/station.toml, as docs/how-to/commissioning.md says"
for part in "${parts[@]}"; do build "$part"; done
try_new_agent
add_user_and_folders
switch_over
echo "Installed station-edge (${parts[*]}) in $programs"
echo "$next"
