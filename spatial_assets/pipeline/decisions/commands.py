"""A command that we advise, which a person can paste into a shell or open in the Launchpad."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

UNKNOWN_CRS = "EPSG:…"
"""Stands for a CRS that the person must fill in."""


@dataclass(frozen=True)
class Command:
    """A `spatial-assets` command. Its options are named as the fields of a decision's job are."""

    word: str
    layer: str | None = None
    options: Mapping[str, str | int | bool] = field(default_factory=dict)

    @property
    def is_decision(self) -> bool:
        """Whether the command has a job in the Dagster UI."""
        return self.word in ("accept", "recall", "repair")

    def typed(self, config: Path | None = None) -> str:
        """Return the command line, with `-c` if the project's file is given.

        >>> Command("diff", "roads", {"pending": True}).typed(Path("my city.yaml"))
        "spatial-assets -c 'my city.yaml' diff roads --pending"
        """
        words = ["spatial-assets", *(["-c", shlex.quote(str(config))] if config else []), self.word]
        if self.layer:
            words.append(self.layer)
        for name, value in self.options.items():
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                words.append(UNKNOWN_CRS if value == UNKNOWN_CRS else shlex.quote(str(value)))
        return " ".join(words)

    def __str__(self) -> str:
        return self.typed()
