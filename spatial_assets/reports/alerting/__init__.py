"""Who is told of what: the exporter, the alerts, their routing, the dashboard and the drill."""

EXPORTER_HOST, EXPORTER_PORT = "127.0.0.1", 9478
