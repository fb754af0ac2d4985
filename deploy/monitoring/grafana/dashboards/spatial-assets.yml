# Written by `spatial-assets alerts`.
apiVersion: 1
providers:
- name: spatial-assets
  folder: Spatial assets
  type: file
  options:
    path: /etc/grafana/provisioning/dashboards/spatial-assets
