# Grafana fills in each variable from its own environment.
apiVersion: 1
datasources:
  - name: station-edge
    uid: station-edge
    type: influxdb
    access: proxy
    url: $INFLUXDB_URL
    user: grafana
    jsonData:
      version: InfluxQL
      dbName: $INFLUXDB_DATABASE
      httpMode: GET
      timeInterval: 5m
    secureJsonData:
      password: $INFLUXDB_GRAFANA_PASSWORD
