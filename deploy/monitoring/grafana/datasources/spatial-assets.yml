# Written by `spatial-assets alerts`.
apiVersion: 1
datasources:
- name: Spatial assets Prometheus
  type: prometheus
  uid: spatial-assets-prometheus
  url: http://127.0.0.1:9090
  access: proxy
- name: Spatial assets Alertmanager
  type: alertmanager
  uid: spatial-assets-alertmanager
  url: http://127.0.0.1:9093
  jsonData:
    implementation: prometheus
  access: proxy
