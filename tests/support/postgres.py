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


@contextmanager
def pooler(server):
    """pgbouncer in transaction mode. Gives a function from a database's URL to its pooled URL."""
    pgbouncer, port = program("pgbouncer", "/usr/sbin"), free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"postgres" "{PASSWORD}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = md5\nauth_file = users\npool_mode = transaction\n"
        )
        owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
        with running([pgbouncer, "ini"], folder / "log", port=port, cwd=folder, **owner):
            yield lambda url: url.replace(f":{server.port}/", f":{port}/")


def cut_off_clients(url):
    """End every connection that spatial-assets has to this database."""
    query(
        url,
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'spatial-assets'",
    )
