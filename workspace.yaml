# `dagster dev` here opens the demo town, and generates it in demo-town/ if need be.
load_from:
  - python_module:
      module_name: spatial_assets.demo.workspace
      location_name: demo_town
