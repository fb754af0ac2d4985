"""The real sensors, ticked by hand against a real instance."""

import dagster as dg
import pytest

from spatial_assets.orchestration.definitions import whole_definitions
from spatial_assets.planner.selection import Run
from tests.support.site import StepRunner

SENSORS = ("delivery", "delivery", "drift")  # a delivery must look the same twice
MOST_ROUNDS = 10


class Daemon:
    def __init__(self, site, instance, definitions=None):
        self.site, self.instance, self.cursors, self.events = site, instance, {}, []
        self.checks = []
        self.repository = (definitions or whole_definitions(site.project)).get_repository_def()

    def tick(self, name):
        context = dg.build_sensor_context(
            self.instance, self.cursors.get(name), repository_def=self.repository
        )
        sensor = self.repository.get_sensor_def(self.site.project.named(f"{name}_sensor"))
        result = sensor.evaluate_tick(context)
        self.cursors[name] = result.cursor
        for event in result.asset_events:
            (self.events if isinstance(event, dg.AssetObservation) else self.checks).append(event)
        return result.run_requests

    def job(self, assets=(), checks=()):
        job = self.repository.get_implicit_global_asset_job_def()
        return job.get_subset(asset_selection={*assets}, asset_check_selection={*checks})

    def execute(self, requests):
        """Returns the assets of the one request."""
        (request,) = requests
        job = self.job(request.asset_selection, request.asset_check_keys)
        job.execute_in_process(instance=self.instance, raise_on_error=False, tags=request.tags)
        return {key.to_user_string() for key in request.asset_selection}

    def take_steps(self, requests):
        """`execute` for layers alone, without the second that Dagster takes."""
        (request,) = requests
        project, names = (
            self.site.project,
            {key.to_user_string() for key in request.asset_selection},
        )
        ordered = [name for name in project.lineage.order if name in names]
        StepRunner(project).execute(Run(ordered, []), project.lineage)
        return names

    def come_to_rest(self, execute=None):
        """Returns the assets of each run that it took."""
        runs = []
        for _ in range(MOST_ROUNDS):
            before = len(runs)
            for name in SENSORS:
                runs += [(execute or self.execute)([request]) for request in self.tick(name)]
            if len(runs) == before:
                return runs
        return pytest.fail(f"The sensors do not come to rest: {runs}")

    def is_idle(self):
        return not any(self.tick(name) for name in SENSORS)
