# One image for the UI, daemon, code server, workers and exporter. Build from the repository's root:
#   docker build -f deploy/Dockerfile .
FROM python:3.11-slim-bookworm

COPY pyproject.toml constraints.txt README.md /source/
COPY checks /source/checks
COPY resources /source/resources
COPY sensors /source/sensors
COPY spatial_assets /source/spatial_assets
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[s3,celery]' \
    && rm -r /source \
    && useradd --create-home --uid 10001 spatial \
    && install -d -o spatial /opt/dagster /project

COPY deploy/dagster.yaml deploy/workspace.yaml deploy/dagster_celery_config.py /opt/dagster/
# Your own Python files go beside it. Scratch space is /project/.spatial-assets.
COPY deploy/layers.yaml deploy/grids.loc[k] /project/

ENV DAGSTER_HOME=/opt/dagster \
    PYTHONPATH=/opt/dagster \
    SPATIAL_ASSETS_CONFIG=/project/layers.yaml \
    DAGSTER_DISABLE_TELEMETRY=1
USER spatial
# Not /project: Dagster and Celery import from here first, and a file of yours could hide a library.
WORKDIR /opt/dagster
