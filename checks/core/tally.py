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
    """How many written rows lack a geometry. In a table none does, since none should have one."""
    filtered: int = 0
    """How many rows `where` or a correction left out. They are not counted in `read`."""
    has_geometry: bool = True
    """False if the rows are those of a table."""

    @property
    def noun(self) -> str:
        """What a message calls one of the rows."""
        return "feature" if self.has_geometry else "row"

    @property
    def delivered(self) -> int:
        """The number of rows in the delivery, with those that `where` left out."""
        return self.read + self.filtered

    @property
    def located(self) -> int:
        """The number of written rows that have a geometry."""
        return self.written - self.without_geometry
