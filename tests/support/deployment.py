"""The production set-up, from the files in deploy/, with each process in a folder of its own."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dagster as dg
import psycopg2
import pytest

from spatial_assets.demo import town
from spatial_assets.pipeline.planning import plan_of
from spatial_assets.planner.observations import Observations
from tests.support.postgres import query
from tests.support.servers import STARTUP, free_port, program, running, wait_for
from tests.support.site import Site

DEPLOY = Path(__file__).parents[2] / "deploy"
BIN = Path(sys.executable).parent
REDIS_PASSWORD = "s3cret-of-the-broker"
# Generous, since the tests share their cores. Nothing waits this long when all is well.
PATIENCE_S = 420


class Deployment:
    def __init__(self, folder, stack, s3, bucket):
        self.folder, self.s3, self.bucket, self._stack = folder, s3, bucket, stack
        self.processes = {}
        self.operator = Site(self.machine("operator") / "project")
        self.instance = stack.enter_context(
            dg.DagsterInstance.from_config(os.environ["DAGSTER_HOME"])
        )

    def machine(self, name):
        """Laid out as the Dockerfile lays out its image."""
        home, project = self.folder / name / "dagster", self.folder / name / "project"
        home.mkdir(parents=True)
        project.mkdir()
        for file in ("dagster.yaml", "workspace.yaml", "dagster_celery_config.py"):
            shutil.copy(DEPLOY / file, home)
        (project / "layers.yaml").write_text(
            (DEPLOY / "layers.yaml").read_text() + "poll_every: 1s\nschedule: never\n"
        )
        return self.folder / name

    def start(self, name, command, **options):
        machine = self.machine(name)
        environment = os.environ | {
            "DAGSTER_HOME": str(machine / "dagster"),
            "PYTHONPATH": os.pathsep.join([str(machine / "dagster"), STARTUP]),
            "SPATIAL_ASSETS_CONFIG": str(machine / "project" / "layers.yaml"),
        }
        first, *words = command.split()
        self.processes[name] = self._stack.enter_context(
            running(
                [BIN / first, *words],
                self.folder / f"{name}.log",
                stop=signal.SIGKILL,
                cwd=machine / "dagster",
                env=environment,
                **options,
            )
        )

    def start_worker(self, name):
        self.start(name, f"celery --app dagster_celery.app worker --concurrency 1 -n {name}@test")

    def kill(self, name):
        """As if its machine had lost power."""
        os.killpg(self.processes[name].pid, signal.SIGKILL)

    def deliver(self, frame, file):
        path = town.deliver(frame, self.folder / "publisher" / file)
        self.s3.put(self.bucket, f"incoming/{file}", path.read_bytes())

    def sql(self, statement):
        return query(os.environ["POSTGIS_URL"], statement)

    def wait_for(self, condition, what):
        def holds():
            with suppress(psycopg2.errors.UndefinedTable):
                return condition()
            return False

        return wait_for(holds, lambda: f"{what}\n{self.logs()[-20_000:]}", PATIENCE_S)

    def wait_until_settled(self, **states):
        """Until no run is under way, and each layer is ok or in the state given."""
        project = self.operator.project
        wanted = dict.fromkeys(project.config.layers, "ok") | states

        def settled():
            plan = plan_of(project, project.lineage, Observations())
            return wanted == {name: plan.state(name) for name in wanted} and all(
                run.is_finished for run in self.instance.get_runs()
            )

        self.wait_for(settled, f"the states {wanted}")

    def workers_of(self, run_id):
        """Which worker took each of a run's steps."""
        events = self.instance.all_logs(run_id, of_type=dg.DagsterEventType.ENGINE_EVENT)
        return {
            event.step_key: worker.text.partition("@")[0]
            for event in events
            if (worker := event.dagster_event.engine_event_data.metadata.get("Celery worker"))
        }

    def logs(self):
        return "\n".join(log.read_text() for log in sorted(self.folder.glob("*.log")))

    def records(self):
        """Everything that Dagster and the ledger have stored."""
        pg_dump = program("pg_dump", *Path("/usr/lib/postgresql").glob("*/bin"))
        urls = [
            os.environ["DAGSTER_POSTGRES_URL"].replace("+psycopg2", ""),
            os.environ["LEDGER_URL"],
        ]
        dumps = [subprocess.check_output([pg_dump, url], text=True) for url in urls]
        # Snapshots are compressed in the database.
        snapshots = [
            repr(self.instance.get_job_snapshot(run.job_snapshot_id))
            for run in self.instance.get_runs()
        ]
        return "\n".join([*dumps, *snapshots])


@contextmanager
def deployment(folder, postgres, s3):
    """Redis, a code server and two workers. The caller starts the daemon, once it has delivered."""
    redis_port, code_port, bucket = free_port(), free_port(), s3.new_bucket()
    variables = {
        "DAGSTER_POSTGRES_URL": postgres.new_database().replace("://", "+psycopg2://"),
        "LEDGER_URL": postgres.new_database(),
        "POSTGIS_URL": postgres.new_database(postgis=True),
        "BROKER_URL": f"redis://:{REDIS_PASSWORD}@127.0.0.1:{redis_port}/0",
        "BUCKET": bucket,
        "CODE_SERVER_HOST": "127.0.0.1",
        "CODE_SERVER_PORT": str(code_port),
        "DAGSTER_HOME": str(folder / "operator" / "dagster"),
    }
    redis = [program("redis-server"), "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]
    redis += ["--requirepass", REDIS_PASSWORD]
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        for name, value in variables.items():
            patch.setenv(name, value)
        stack.enter_context(running(redis, folder / "redis.log", port=redis_port, cwd=folder))
        started = Deployment(folder, stack, s3, bucket)
        started.start_worker("first")
        started.start_worker("second")
        started.start(
            "code",
            f"dagster code-server start -m spatial_assets.workspace -h 127.0.0.1 -p {code_port}",
            port=code_port,
        )
        yield started
