"""The search behind the `crs_domain` check: which rows are misplaced, and their true CRS."""
