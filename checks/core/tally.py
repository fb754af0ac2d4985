"""How many rows a pass read, wrote and left out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tally:
    """The counts of rows in one pass."""

    declared: int | None
    """How many rows the file's header says that it has, if it says."""
    read: int
    """How many rows reached the checks."""
    written: int
    """How many of those rows are published if the checks pass."""
    set_aside: int
    """How many of those rows `quarantine_up_to` has left out."""
    without_geometry: int
    filtered: int = 0
    """How many rows `where` or a correction left out. They are not counted in `read`."""

    @property
    def delivered(self) -> int:
        """The number of rows in the delivery, with those that `where` left out."""
        return self.read + self.filtered

    @property
    def located(self) -> int:
        """The number of written rows that have a geometry."""
        return self.written - self.without_geometry
