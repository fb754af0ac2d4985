# Written by `spatial-assets alerts`.
route:
  receiver: platform
  group_by:
  - alertname
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
  - matchers:
    - team="data-stewardship"
    - severity=~"critical|page"
    receiver: page
    group_by:
    - source_group
    continue: true
  - matchers:
    - team="data-stewardship"
    - severity=~"critical|page"
    receiver: platform
    group_by:
    - source_group
  - matchers:
    - team="data-stewardship"
    - severity="ticket"
    receiver: ticket
    group_by:
    - layer
inhibit_rules:
- source_matchers:
  - alertname=~"CRSDriftDetected|CRSCascadeFrozen"
  target_matchers:
  - alertname="CRSCoordinateDomainViolation"
  equal:
  - source_group
  - layer
- source_matchers:
  - alertname=~"CRSDriftDetected|CRSCascadeFrozen|CRSCoordinateDomainViolation"
  target_matchers:
  - alertname="CRSCleanSourceFailing"
  equal:
  - source_group
  - layer
- source_matchers:
  - alertname=~"CRSDriftDetected|CRSCascadeFrozen|CRSCoordinateDomainViolation|CRSCleanSourceFailing"
  target_matchers:
  - alertname="CRSFailuresClimbing"
  equal:
  - source_group
  - layer
receivers:
- name: page
  webhook_configs:
  - url: http://127.0.0.1:5001/page
    send_resolved: true
- name: ticket
  webhook_configs:
  - url: http://127.0.0.1:5001/ticket
    send_resolved: true
- name: platform
  webhook_configs:
  - url: http://127.0.0.1:5001/platform
    send_resolved: true
