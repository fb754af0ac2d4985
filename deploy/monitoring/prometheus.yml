# Written by `spatial-assets alerts`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files:
- rules.yml
alerting:
  alertmanagers:
  - scheme: http
    path_prefix: /
    static_configs:
    - targets:
      - 127.0.0.1:9093
scrape_configs:
- job_name: spatial-assets
  scheme: http
  metrics_path: /metrics
  static_configs:
  - targets:
    - 127.0.0.1:9478
