#!/bin/sh
# In the broker's container: make the accounts from the environment, then run the sample config.
set -eu
umask 077

passwords=/etc/mosquitto/station-edge.passwd
account() { [ -z "$2" ] || printf '%s:%s\n' "$1" "$2"; }

mkdir -p /etc/mosquitto
{
    account edge-agent "$MQTT_AGENT_PASSWORD"
    account edge-bridge "$MQTT_BRIDGE_PASSWORD"
    account sensors "$MQTT_SENSORS_PASSWORD"
    account controller "$MQTT_CONTROLLER_PASSWORD"
    account fire-panel "$MQTT_FIRE_PANEL_PASSWORD"
    account operator "$MQTT_OPERATOR_PASSWORD"
    account viewer "$MQTT_VIEWER_PASSWORD"
} >"$passwords.new"
mosquitto_passwd -U "$passwords.new"
mv "$passwords.new" "$passwords"
cp /station-edge/station-edge.acl /etc/mosquitto/
{ echo "persistence_location /mosquitto/data/" && cat /station-edge/station-edge.conf; } >/etc/mosquitto/run.conf
chown -R mosquitto /etc/mosquitto /mosquitto/data
exec mosquitto -c /etc/mosquitto/run.conf
