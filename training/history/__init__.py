"""Exports, InfluxDB and the local store, read into one canonical table."""
