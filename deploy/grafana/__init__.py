"""The source of the dashboards and alert rules in provisioning/."""
