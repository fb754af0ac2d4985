# An example. Every process reads a copy, and takes its secrets from its own environment.
store: s3://${BUCKET}/published
archive: s3://${BUCKET}/archive
ledger: ${LEDGER_URL}
postgis: ${POSTGIS_URL}
broker: ${BROKER_URL}

layers:
  wards:
    source: s3://${BUCKET}/incoming/wards.zip
    source_group: council
    exports: [postgis, gpkg]
  stations:
    source: s3://${BUCKET}/incoming/stations*.geojson
    matches: newest
    source_group: bike_hire
    exports: [postgis]
  clinics:
    source: s3://${BUCKET}/incoming/clinics.fgb
    source_group: health_board
    exports: [postgis]
  # streets:
  #   source: https://example.org/open-data/streets.gpkg
  # parcels:
  #   source: ${CADASTRE_URL}
  #   layer: registry.parcels

  stations_by_ward:
    join: {left: stations, right: wards}
    exports: [postgis]
  clinics_by_ward:
    join: {left: clinics, right: wards}
    exports: [postgis]
