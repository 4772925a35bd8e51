apiVersion: 1
providers:
  - name: station-edge
    folder: station-edge
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards/station-edge
