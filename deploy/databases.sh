#!/bin/sh
# Run once, by the Postgres image, on an empty data folder. The product gets a role of its own
# that is no superuser.
set -e
psql --set ON_ERROR_STOP=1 --username postgres --dbname postgres <<'SQL'
\getenv password DATABASE_PASSWORD
CREATE ROLE spatial LOGIN PASSWORD :'password';
CREATE DATABASE dagster OWNER spatial;
CREATE DATABASE ledger OWNER spatial;
CREATE DATABASE gis OWNER spatial;
\connect gis
CREATE EXTENSION postgis;
SQL
