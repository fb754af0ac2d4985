"""Who is told of what: the metrics exporter, the alerts, their routing and the dashboard.

Start with `alerts.py`, which defines every alert. `files.py` writes the monitoring tools' files.
"""

EXPORTER_HOST, EXPORTER_PORT = "127.0.0.1", 9478
