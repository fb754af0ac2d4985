# Everything but the bucket, on one machine. docs/deployment.md lists the variables to set.
# Ports are published on loopback only: Dagster's UI, Prometheus and Alertmanager have no login.
name: spatial-assets

x-product: &product
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  environment:
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://spatial:${DATABASE_PASSWORD:?}@postgres/dagster
    LEDGER_URL: postgresql://spatial:${DATABASE_PASSWORD:?}@postgres/ledger
    POSTGIS_URL: postgresql://spatial:${DATABASE_PASSWORD:?}@postgres/gis
    BROKER_URL: redis://:${REDIS_PASSWORD:?}@redis:6379/0
    CODE_SERVER_HOST: code
    CODE_SERVER_PORT: "4000"
    BUCKET: ${BUCKET:?}
    # Passed on if they are set.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:
  # The code server makes Dagster's tables, so that the others do not race to.
  depends_on:
    code: {condition: service_healthy}

services:
  postgres:
    image: postgis/postgis:15-3.3
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      DATABASE_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sh:/docker-entrypoint-initdb.d/20_databases.sh:ro
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 5s
      retries: 30

  # It holds only steps in flight. If they are lost, the sensors launch them again.
  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  code:
    <<: *product
    command:
      - sh
      - -c
      - dagster instance info && exec dagster code-server start -m spatial_assets.workspace -h 0.0.0.0 -p 4000
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, dagster, api, grpc-health-check, -p, "4000"]
      interval: 20s
      timeout: 20s
      start_period: 60s

  webserver:
    <<: *product
    command: dagster-webserver -w workspace.yaml -h 0.0.0.0 -p 3000
    ports: ["127.0.0.1:3000:3000"]

  daemon:
    <<: *product
    command: dagster-daemon run -w workspace.yaml

  worker:
    <<: *product
    command: celery --app dagster_celery.app worker --concurrency 2
    stop_grace_period: 5m
    deploy: {replicas: 2}

  # The files in monitoring/ find each other on 127.0.0.1, so these four share Prometheus's network.
  prometheus:
    image: prom/prometheus:v2.42.0
    restart: unless-stopped
    volumes:
      - ./monitoring:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090 # Prometheus
      - 127.0.0.1:9093:9093 # Alertmanager
      - 127.0.0.1:3001:3001 # Grafana

  exporter:
    <<: *product
    command: spatial-assets metrics --host 127.0.0.1 --port 9478
    network_mode: service:prometheus

  alertmanager:
    image: prom/alertmanager:v0.25.0
    restart: unless-stopped
    network_mode: service:prometheus
    environment:
      WEBHOOK: ${WEBHOOK:?notifications go to /page, /ticket and /platform below this URL}
    # Alertmanager reads no variables, so this puts the webhook in place of the default.
    entrypoint: [sh, -ec]
    command:
      - |
        sed "s|http://127.0.0.1:5001|$${WEBHOOK%/}|" /etc/alertmanager/alertmanager.yml > routing.yml
        exec /bin/alertmanager --config.file=routing.yml --storage.path=.
    working_dir: /alertmanager
    volumes:
      - ./monitoring:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:11.6.0
    restart: unless-stopped
    network_mode: service:prometheus
    environment:
      GF_SERVER_HTTP_PORT: "3001"
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      # Not alerting/: Prometheus evaluates the same rules, and each would fire twice.
      - ./monitoring/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./monitoring/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana

volumes:
  postgres:
  prometheus:
  alertmanager:
  grafana:
