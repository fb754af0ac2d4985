# Written by `spatial-assets alerts`.
apiVersion: 1
groups:
- orgId: 1
  name: spatial-assets
  folder: Spatial assets
  interval: 30s
  rules:
  - uid: spatial-CRSDriftDetected
    title: CRSDriftDetected
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: (spatial_assets_crs_drift_open > 0) * on (job, instance, layer) group_left (declared_crs)
          spatial_assets_declared_crs_info or on (job, instance) 0 * (up{job="spatial-assets"} == 1)
        instant: true
        range: false
    - refId: minx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: minx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="minx"})
        instant: true
        range: false
    - refId: miny
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: miny
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="miny"})
        instant: true
        range: false
    - refId: maxx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxx"})
        instant: true
        range: false
    - refId: maxy
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxy
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxy"})
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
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
      coordinate_range: x {{ printf "%.9g" $values.minx.Value }} to {{ printf "%.9g" $values.maxx.Value
        }}, y {{ printf "%.9g" $values.miny.Value }} to {{ printf "%.9g" $values.maxy.Value }}
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - uid: spatial-CRSCascadeFrozen
    title: CRSCascadeFrozen
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: (spatial_assets_blast_radius_layers > 0) * on (job, instance, layer) group_left (declared_crs)
          spatial_assets_declared_crs_info or on (job, instance) 0 * (up{job="spatial-assets"} == 1)
        instant: true
        range: false
    - refId: minx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: minx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="minx"})
        instant: true
        range: false
    - refId: miny
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: miny
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="miny"})
        instant: true
        range: false
    - refId: maxx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxx"})
        instant: true
        range: false
    - refId: maxy
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxy
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxy"})
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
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
      coordinate_range: x {{ printf "%.9g" $values.minx.Value }} to {{ printf "%.9g" $values.maxx.Value
        }}, y {{ printf "%.9g" $values.miny.Value }} to {{ printf "%.9g" $values.maxy.Value }}
      runbook_url: docs/runbook.md#a-published-version-is-wrong
  - uid: spatial-CRSCoordinateDomainViolation
    title: CRSCoordinateDomainViolation
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: (spatial_assets_published_out_of_domain_ratio > 0 or spatial_assets_failure_sustained *
          on (job, instance, layer) group_left () gis_spatial_coordinate_out_of_domain_ratio > 0) * on
          (job, instance, layer) group_left (declared_crs) spatial_assets_declared_crs_info or on (job,
          instance) 0 * (up{job="spatial-assets"} == 1)
        instant: true
        range: false
    - refId: minx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: minx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="minx"})
        instant: true
        range: false
    - refId: miny
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: miny
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="miny"})
        instant: true
        range: false
    - refId: maxx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxx"})
        instant: true
        range: false
    - refId: maxy
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxy
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxy"})
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
    for: 5m
    labels:
      severity: critical
      team: data-stewardship
    annotations:
      summary: '{{ if eq $labels.layer "_drill" }}This is a drill. {{ end }}{{ $labels.layer }} has coordinates
        that cannot belong to its CRS, declared {{ $labels.declared_crs }}.'
      action: 'Keep the data in quarantine and ask the publisher what changed: `spatial-assets evidence
        {{ $labels.layer }}` writes the report to send. Do not reproject it to make it fit.'
      coordinate_range: x {{ printf "%.9g" $values.minx.Value }} to {{ printf "%.9g" $values.maxx.Value
        }}, y {{ printf "%.9g" $values.miny.Value }} to {{ printf "%.9g" $values.maxy.Value }}
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - uid: spatial-CRSCleanSourceFailing
    title: CRSCleanSourceFailing
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: ((spatial_assets_broken_clean_spell_seconds > 0) >= spatial_assets_clean_for_seconds) *
          on (job, instance, layer) group_left (declared_crs) spatial_assets_declared_crs_info or on (job,
          instance) 0 * (up{job="spatial-assets"} == 1)
        instant: true
        range: false
    - refId: minx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: minx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="minx"})
        instant: true
        range: false
    - refId: miny
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: miny
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="miny"})
        instant: true
        range: false
    - refId: maxx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxx"})
        instant: true
        range: false
    - refId: maxy
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxy
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxy"})
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
    for: 10m
    labels:
      severity: page
      team: data-stewardship
    annotations:
      summary: '{{ if eq $labels.layer "_drill" }}This is a drill. {{ end }}{{ $labels.layer }}, declared
        {{ $labels.declared_crs }}, fails the CRS check after a long clean spell.'
      action: 'Keep the data in quarantine and ask the publisher what changed: `spatial-assets evidence
        {{ $labels.layer }}` writes the report to send. Do not reproject it to make it fit.'
      coordinate_range: x {{ printf "%.9g" $values.minx.Value }} to {{ printf "%.9g" $values.maxx.Value
        }}, y {{ printf "%.9g" $values.miny.Value }} to {{ printf "%.9g" $values.maxy.Value }}
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - uid: spatial-CRSFailuresClimbing
    title: CRSFailuresClimbing
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: (spatial_assets_recent_offending_features > spatial_assets_recent_offending_features_limit)
          * on (job, instance, layer) group_left (declared_crs) spatial_assets_declared_crs_info or on
          (job, instance) 0 * (up{job="spatial-assets"} == 1)
        instant: true
        range: false
    - refId: minx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: minx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="minx"})
        instant: true
        range: false
    - refId: miny
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: miny
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="miny"})
        instant: true
        range: false
    - refId: maxx
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxx
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxx"})
        instant: true
        range: false
    - refId: maxy
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: maxy
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer) (spatial_assets_coordinate_bound{edge="maxy"})
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
    for: 15m
    labels:
      severity: page
      team: data-stewardship
    annotations:
      summary: '{{ if eq $labels.layer "_drill" }}This is a drill. {{ end }}{{ $labels.layer }}, declared
        {{ $labels.declared_crs }}, is over its hourly limit of CRS failures.'
      action: 'Keep the data in quarantine and ask the publisher what changed: `spatial-assets evidence
        {{ $labels.layer }}` writes the report to send. Do not reproject it to make it fit.'
      coordinate_range: x {{ printf "%.9g" $values.minx.Value }} to {{ printf "%.9g" $values.maxx.Value
        }}, y {{ printf "%.9g" $values.miny.Value }} to {{ printf "%.9g" $values.maxy.Value }}
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - uid: spatial-LayerOutsideExpectedExtent
    title: LayerOutsideExpectedExtent
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: spatial_assets_open_incidents{cause="outside_expected"} or on (job, instance) 0 * (up{job="spatial-assets"}
          == 1)
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
    for: 0m
    labels:
      severity: ticket
      team: data-stewardship
    annotations:
      summary: '{{ $labels.layer }} is blocked, because it has features outside its `extent`.'
      action: If the data has really grown, widen `extent` in layers.yaml.
      runbook_url: docs/runbook.md#the-extent-is-out-of-date
  - uid: spatial-LayerBlocked
    title: LayerBlocked
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: spatial_assets_open_incidents{kind=~"rejection|check", cause!="outside_expected"} unless
          on (job, instance, layer) spatial_assets_crs_drift_open or on (job, instance) 0 * (up{job="spatial-assets"}
          == 1)
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
    for: 0m
    labels:
      severity: ticket
      team: data-stewardship
    annotations:
      summary: The latest delivery or build of {{ $labels.layer }} was rejected ({{ $labels.cause }}).
      action: '`spatial-assets status` says why, and what to do next.'
      runbook_url: docs/runbook.md#a-delivery-was-rejected
  - uid: spatial-LayerRefreshFailing
    title: LayerRefreshFailing
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: spatial_assets_open_incidents{kind="failure", cause!="crashed"} or on (job, instance) 0
          * (up{job="spatial-assets"} == 1)
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
    for: 5m
    labels:
      severity: ticket
      team: data-stewardship
    annotations:
      summary: '{{ $labels.layer }} cannot be refreshed: its source, its function or a service is failing.'
      action: '`spatial-assets status` gives the error.'
      runbook_url: docs/runbook.md#a-run-keeps-failing
  - uid: spatial-DeliveryOverdue
    title: DeliveryOverdue
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: spatial_assets_delivery_age_seconds > spatial_assets_expected_every_seconds or on (job,
          instance) 0 * (up{job="spatial-assets"} == 1)
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
    for: 0m
    labels:
      severity: ticket
      team: data-stewardship
    annotations:
      summary: Nothing has arrived for {{ $labels.layer }} within its `expected_every`.
      action: Ask the publisher whether the feed has stopped or moved.
      runbook_url: docs/runbook.md#a-delivery-is-overdue
  - uid: spatial-SpatialAssetsRunsCrashing
    title: SpatialAssetsRunsCrashing
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: max by (job, instance, layer, source_group) (spatial_assets_unfinished_refreshes > 1 or
          spatial_assets_open_incidents{cause="crashed"}) or on (job, instance) 0 * (up{job="spatial-assets"}
          == 1)
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: KeepLast
    execErrState: KeepLast
    for: 5m
    labels:
      severity: info
      team: platform
    annotations:
      summary: Runs of {{ $labels.layer }} die before they finish.
      action: Read their logs in Dagster, and look for a lack of memory or disk.
      runbook_url: docs/runbook.md#a-run-keeps-failing
  - uid: spatial-SpatialAssetsExporterDown
    title: SpatialAssetsExporterDown
    condition: firing
    data:
    - refId: query
      datasourceUid: spatial-assets-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: query
        datasource:
          type: prometheus
          uid: spatial-assets-prometheus
        expr: 1 - up{job="spatial-assets"} > 0 or absent(up{job="spatial-assets"})
        instant: true
        range: false
    - refId: firing
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: firing
        datasource:
          type: __expr__
          uid: __expr__
        type: threshold
        expression: query
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    noDataState: OK
    execErrState: Alerting
    for: 5m
    labels:
      severity: info
      team: platform
    annotations:
      summary: The spatial-assets exporter cannot be scraped, so no new alert on data can fire.
      action: Start it. If it is running, `spatial-assets metrics --once` says what is wrong.
      runbook_url: docs/runbook.md#a-run-keeps-failing
