# Written by `spatial-assets alerts`.
apiVersion: 1
contactPoints:
- orgId: 1
  name: spatial-assets
  receivers:
  - uid: spatial-assets-alertmanager
    type: prometheus-alertmanager
    settings:
      url: http://127.0.0.1:9093
policies:
- orgId: 1
  receiver: spatial-assets
  group_by:
  - alertname
  group_wait: 5s
  group_interval: 30s
  repeat_interval: 30s
