# Written by `spatial-assets alerts`.
groups:
- name: spatial-assets
  rules:
  - alert: CRSDriftDetected
    expr: |-
      (spatial_assets_crs_drift_open > 0) * on (job, instance, layer) group_left (declared_crs) spatial_assets_declared_crs_info
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="CRSDriftDetected", alertstate="firing"} and on (job, instance) up == 0)
    for: 0m
    labels:
      severity: critical
      team: data-stewardship
    annotations:
      summary: '{{ if eq $labels.layer "_drill" }}This is a drill. {{ end }}{{ $labels.layer }} changed
        its CRS: expected SRID {{ $labels.expected_srid }}, observed {{ $labels.observed_srid }}, declared
        {{ $labels.declared_crs }}. The delivery was refused.'
      action: 'Keep the data in quarantine and ask the publisher what changed: `spatial-assets evidence
        {{ $labels.layer }}` writes the report to send. Do not reproject it to make it fit.'
      coordinate_range: x {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='minx'}"
        $labels.instance $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{
        end }} to {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxx'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}, y {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='miny'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }} to {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxy'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - alert: CRSCascadeFrozen
    expr: |-
      (spatial_assets_blast_radius_layers > 0) * on (job, instance, layer) group_left (declared_crs) spatial_assets_declared_crs_info
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="CRSCascadeFrozen", alertstate="firing"} and on (job, instance) up == 0)
    for: 0m
    labels:
      severity: critical
      team: data-stewardship
    annotations:
      summary: '{{ if eq $labels.layer "_drill" }}This is a drill. {{ end }}Layers are frozen because
        a published version of {{ $labels.layer }}, declared {{ $labels.declared_crs }}, was recalled.
        `spatial-assets status` lists them.'
      action: 'Keep the data in quarantine and ask the publisher what changed: `spatial-assets evidence
        {{ $labels.layer }}` writes the report to send. Do not reproject it to make it fit.'
      coordinate_range: x {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='minx'}"
        $labels.instance $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{
        end }} to {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxx'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}, y {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='miny'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }} to {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxy'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}
      runbook_url: docs/runbook.md#a-published-version-is-wrong
  - alert: CRSCoordinateDomainViolation
    expr: |-
      (spatial_assets_published_out_of_domain_ratio > 0 or spatial_assets_failure_sustained * on (job, instance, layer) group_left () gis_spatial_coordinate_out_of_domain_ratio > 0) * on (job, instance, layer) group_left (declared_crs) spatial_assets_declared_crs_info
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="CRSCoordinateDomainViolation", alertstate="firing"} and on (job, instance) up == 0)
    for: 5m
    labels:
      severity: critical
      team: data-stewardship
    annotations:
      summary: '{{ if eq $labels.layer "_drill" }}This is a drill. {{ end }}{{ $labels.layer }} has coordinates
        that cannot belong to its CRS, declared {{ $labels.declared_crs }}.'
      action: 'Keep the data in quarantine and ask the publisher what changed: `spatial-assets evidence
        {{ $labels.layer }}` writes the report to send. Do not reproject it to make it fit.'
      coordinate_range: x {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='minx'}"
        $labels.instance $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{
        end }} to {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxx'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}, y {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='miny'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }} to {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxy'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - alert: CRSCleanSourceFailing
    expr: |-
      ((spatial_assets_broken_clean_spell_seconds > 0) >= spatial_assets_clean_for_seconds) * on (job, instance, layer) group_left (declared_crs) spatial_assets_declared_crs_info
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="CRSCleanSourceFailing", alertstate="firing"} and on (job, instance) up == 0)
    for: 10m
    labels:
      severity: page
      team: data-stewardship
    annotations:
      summary: '{{ if eq $labels.layer "_drill" }}This is a drill. {{ end }}{{ $labels.layer }}, declared
        {{ $labels.declared_crs }}, fails the CRS check after a long clean spell.'
      action: 'Keep the data in quarantine and ask the publisher what changed: `spatial-assets evidence
        {{ $labels.layer }}` writes the report to send. Do not reproject it to make it fit.'
      coordinate_range: x {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='minx'}"
        $labels.instance $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{
        end }} to {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxx'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}, y {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='miny'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }} to {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxy'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - alert: CRSFailuresClimbing
    expr: |-
      (spatial_assets_recent_offending_features > spatial_assets_recent_offending_features_limit) * on (job, instance, layer) group_left (declared_crs) spatial_assets_declared_crs_info
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="CRSFailuresClimbing", alertstate="firing"} and on (job, instance) up == 0)
    for: 15m
    labels:
      severity: page
      team: data-stewardship
    annotations:
      summary: '{{ if eq $labels.layer "_drill" }}This is a drill. {{ end }}{{ $labels.layer }}, declared
        {{ $labels.declared_crs }}, is over its hourly limit of CRS failures.'
      action: 'Keep the data in quarantine and ask the publisher what changed: `spatial-assets evidence
        {{ $labels.layer }}` writes the report to send. Do not reproject it to make it fit.'
      coordinate_range: x {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='minx'}"
        $labels.instance $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{
        end }} to {{ with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxx'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}, y {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='miny'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }} to {{
        with printf "spatial_assets_coordinate_bound{instance=%q,layer=%q,edge='maxy'}" $labels.instance
        $labels.layer | query }}{{ . | first | value | printf "%.9g" }}{{ else }}unknown{{ end }}
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - alert: LayerOutsideExpectedExtent
    expr: |-
      spatial_assets_open_incidents{cause="outside_expected"}
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="LayerOutsideExpectedExtent", alertstate="firing"} and on (job, instance) up == 0)
    for: 0m
    labels:
      severity: ticket
      team: data-stewardship
    annotations:
      summary: '{{ $labels.layer }} is blocked, because it has features outside its `extent`.'
      action: If the data has really grown, widen `extent` in layers.yaml.
      runbook_url: docs/runbook.md#the-extent-is-out-of-date
  - alert: LayerBlocked
    expr: |-
      spatial_assets_open_incidents{kind=~"rejection|check", cause!="outside_expected"} unless on (job, instance, layer) spatial_assets_crs_drift_open
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="LayerBlocked", alertstate="firing"} and on (job, instance) up == 0)
    for: 0m
    labels:
      severity: ticket
      team: data-stewardship
    annotations:
      summary: The latest delivery or build of {{ $labels.layer }} was rejected ({{ $labels.cause }}).
      action: '`spatial-assets status` says why, and what to do next.'
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - alert: LayerRefreshFailing
    expr: |-
      spatial_assets_open_incidents{kind="failure", cause!="crashed"}
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="LayerRefreshFailing", alertstate="firing"} and on (job, instance) up == 0)
    for: 5m
    labels:
      severity: ticket
      team: data-stewardship
    annotations:
      summary: '{{ $labels.layer }} cannot be refreshed: its source, its function or a service is failing.'
      action: '`spatial-assets status` gives the error.'
      runbook_url: docs/runbook.md#a-run-keeps-failing
  - alert: DeliveryOverdue
    expr: |-
      spatial_assets_delivery_age_seconds > spatial_assets_expected_every_seconds
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="DeliveryOverdue", alertstate="firing"} and on (job, instance) up == 0)
    for: 0m
    labels:
      severity: ticket
      team: data-stewardship
    annotations:
      summary: Nothing has arrived for {{ $labels.layer }} within its `expected_every`.
      action: Ask the publisher whether the feed has stopped or moved.
      runbook_url: docs/runbook.md#a-delivery-is-overdue
  - alert: SpatialAssetsRunsCrashing
    expr: |-
      max by (job, instance, layer, source_group) (spatial_assets_unfinished_refreshes > 1 or spatial_assets_open_incidents{cause="crashed"})
      or max without (alertname, alertstate, severity, team) (ALERTS{alertname="SpatialAssetsRunsCrashing", alertstate="firing"} and on (job, instance) up == 0)
    for: 5m
    labels:
      severity: info
      team: platform
    annotations:
      summary: Runs of {{ $labels.layer }} die before they finish.
      action: Read their logs in Dagster, and look for a lack of memory or disk.
      runbook_url: docs/runbook.md#a-run-keeps-failing
  - alert: SpatialAssetsExporterDown
    expr: 1 - up{job="spatial-assets"} > 0 or absent(up{job="spatial-assets"})
    for: 5m
    labels:
      severity: info
      team: platform
    annotations:
      summary: The spatial-assets exporter cannot be scraped, so no new alert on data can fire.
      action: Start it. If it is running, `spatial-assets metrics --once` says what is wrong.
      runbook_url: docs/runbook.md#a-run-keeps-failing
