# Mosquitto, InfluxDB, Grafana, the agent and the bridge. docs/how-to/operations.md says how to start them.
# No password has a default: each comes from the file .env beside this one.
name: station-edge

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

x-program: &program
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  volumes:
    - ./station.toml:/etc/station-edge/station.toml:ro
    - agent:/var/lib/station-edge
  environment:
    EDGE_MQTT_PASSWORD: ${MQTT_AGENT_PASSWORD:?set it in .env}
    EDGE_INFLUXDB_TOKEN: ${INFLUXDB_AGENT_PASSWORD:?set it in .env}
    EDGE_BRIDGE_PASSWORD: ${MQTT_BRIDGE_PASSWORD:-} # for `edge-agent check`

services:
  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0
    command: [sh, /start-mosquitto.sh]
    ports: ["1883:1883"]
    volumes:
      - ./start-mosquitto.sh:/start-mosquitto.sh:ro
      - ../mosquitto:/station-edge:ro
      - mosquitto:/mosquitto/data
    environment:
      MQTT_AGENT_PASSWORD: ${MQTT_AGENT_PASSWORD:?set it in .env}
      MQTT_SENSORS_PASSWORD: ${MQTT_SENSORS_PASSWORD:?set it in .env}
      # An account with no password is not created.
      MQTT_BRIDGE_PASSWORD: ${MQTT_BRIDGE_PASSWORD:-}
      MQTT_CONTROLLER_PASSWORD: ${MQTT_CONTROLLER_PASSWORD:-}
      MQTT_FIRE_PANEL_PASSWORD: ${MQTT_FIRE_PANEL_PASSWORD:-}
      MQTT_OPERATOR_PASSWORD: ${MQTT_OPERATOR_PASSWORD:-}
      MQTT_VIEWER_PASSWORD: ${MQTT_VIEWER_PASSWORD:-}

  influxdb:
    <<: *service
    image: influxdb:1.8
    volumes: ["influxdb:/var/lib/influxdb"]
    environment:
      INFLUXDB_REPORTING_DISABLED: "true"
      INFLUXDB_HTTP_AUTH_ENABLED: "true"
      INFLUXDB_DB: station
      INFLUXDB_ADMIN_USER: admin
      INFLUXDB_ADMIN_PASSWORD: ${INFLUXDB_ADMIN_PASSWORD:?set it in .env}
      INFLUXDB_USER: edge-agent
      INFLUXDB_USER_PASSWORD: ${INFLUXDB_AGENT_PASSWORD:?set it in .env}
      INFLUXDB_READ_USER: grafana
      INFLUXDB_READ_USER_PASSWORD: ${INFLUXDB_GRAFANA_PASSWORD:?set it in .env}

  grafana:
    <<: *service
    image: grafana/grafana:11.6.0
    ports: ["${GRAFANA_ADDRESS:-127.0.0.1}:3000:3000"]
    depends_on: [influxdb]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - grafana:/var/lib/grafana
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      INFLUXDB_URL: http://influxdb:8086
      INFLUXDB_DATABASE: station
      INFLUXDB_GRAFANA_PASSWORD: ${INFLUXDB_GRAFANA_PASSWORD:?set it in .env}

  agent:
    <<: [*service, *program]
    build: { context: ../.., dockerfile: deploy/compose/Dockerfile }
    depends_on: [mosquitto, influxdb]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD-SHELL, "edge-agent status --config station.toml || exit 1"]
      interval: 60s

  # For BACnet and Modbus controllers: docker compose --profile plant up -d
  # Compose has no stop command. A killed bridge releases when it is restarted.
  bridge:
    <<: [*service, *program]
    profiles: [plant]
    build: { context: ../.., dockerfile: deploy/compose/Dockerfile }
    command: [bridge, --config, station.toml]
    depends_on: [mosquitto]
    stop_grace_period: 60s
    environment:
      EDGE_BRIDGE_PASSWORD: ${MQTT_BRIDGE_PASSWORD:-}

  # Runs only when asked: docker compose run --rm train retrain --config station.toml
  train:
    <<: *program
    profiles: [train]
    build: { context: ../.., dockerfile: deploy/compose/Dockerfile, args: { EXTRAS: "[train]" } }
    entrypoint: [nice, edge-train]

volumes: { agent: {}, mosquitto: {}, influxdb: {}, grafana: {} }
