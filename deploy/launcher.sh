#!/bin/sh
# Installed as edge-agent and edge-train. For root it runs the program as the units do: with their
# secrets, and as their user, so that it leaves no file that they cannot read or replace.
set -eu

name=${0##*/}
root=$(readlink -f "$0")
root=${root%/usr/local/bin/*}
case $name in
edge-agent) program=$root/opt/station-edge/agent/bin/$name ;;
*) program=$root/opt/station-edge/train/bin/$name ;;
esac
if [ ! -x "$program" ]; then
    echo "error: $program is not installed; run deploy/install.sh --train" >&2
    exit 1
fi
# A staged root's user does not exist on this system.
[ "$(id -u)" = 0 ] && [ -z "$root" ] || exec "$program" "$@"

secret() { [ ! -e "/etc/station-edge/secrets/$1" ] || tr -d '\r' <"/etc/station-edge/secrets/$1"; }
EDGE_MQTT_PASSWORD=${EDGE_MQTT_PASSWORD:-$(secret mqtt-password)}
EDGE_INFLUXDB_TOKEN=${EDGE_INFLUXDB_TOKEN:-$(secret influxdb-token)}
EDGE_WEATHER_API_KEY=${EDGE_WEATHER_API_KEY:-$(secret weather-api-key)}
EDGE_BRIDGE_PASSWORD=${EDGE_BRIDGE_PASSWORD:-$(secret bridge-password)}
export EDGE_MQTT_PASSWORD EDGE_INFLUXDB_TOKEN EDGE_WEATHER_API_KEY EDGE_BRIDGE_PASSWORD
export HOME=/var/lib/station-edge
# These write the config or a backup, which only root may. In the agent's folders they act as its user.
case $name:${1-} in
edge-agent:init | edge-agent:backup | edge-agent:restore) umask 022 && exec "$program" "$@" ;;
esac
umask 027
exec setpriv --reuid station-edge --regid station-edge --init-groups --no-new-privs "$program" "$@"
