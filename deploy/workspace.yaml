# The UI and the daemon use one code server, so that either can stop a run that the other launched:
#   dagster code-server start -m spatial_assets.workspace -h HOST -p PORT
load_from:
  - grpc_server:
      location_name: spatial_assets
      host:
        env: CODE_SERVER_HOST
      port:
        env: CODE_SERVER_PORT
