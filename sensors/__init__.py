"""The planner, and the Dagster sensors that launch what it finds due."""

from spatial_assets.namesakes import give_way

give_way(__name__)
