"""A Postgres cluster with PostGIS that belongs to the tests."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import psycopg2

from tests.support.servers import free_port, program, running, wait_for

PASSWORD = "s3cret-of-the-tests"


def query(url, statement, parameters=None):
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else None


class Cluster:
    def __init__(self, port):
        self.port = port

    def url(self, database="postgres"):
        return f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, *, postgis=False):
        name = f"test_{uuid.uuid4().hex[:12]}"
        template = self._with_postgis if postgis else "template1"
        query(self.url(), f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        return self.url(name)

    @cached_property
    def _with_postgis(self):
        """Copying a database is much quicker than installing the extension."""
        query(self.url(), "CREATE DATABASE with_postgis")
        query(self.url("with_postgis"), "CREATE EXTENSION postgis")
        return "with_postgis"

    def answers(self):
        with suppress(psycopg2.OperationalError):
            return query(self.url(), "SELECT 1")
        return False


@contextmanager
def cluster():
    binaries = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    initdb, postgres = program("initdb", *binaries), program("postgres", *binaries)
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # Postgres refuses to run as root
    with tempfile.TemporaryDirectory() as name:
        folder, server = Path(name), Cluster(free_port())
        (folder / "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, "postgres")
        setup = [
            initdb,
            "-D",
            "data",
            "-U",
            "postgres",
            "-E",
            "UTF8",
            "-A",
            "md5",  # SCRAM is slow on purpose, and the tests connect thousands of times
            "--pwfile",
            "password",
            "--no-sync",
        ]
        subprocess.run(setup, cwd=folder, check=True, capture_output=True, **owner)
        options = ["-D", "data", "-h", "127.0.0.1", "-p", server.port, "-k", "", "-F", "-N", "200"]
        with running(
            [postgres, *options], folder / "log", stop=signal.SIGQUIT, cwd=folder, **owner
        ):
            wait_for(server.answers, "Postgres")
            yield server
