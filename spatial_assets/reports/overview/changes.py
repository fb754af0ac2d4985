"""What each layer has published since some moment."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from spatial_assets.resources.ledger import periods
from spatial_assets.resources.ledger.periods import Published
from spatial_assets.resources.ledger.records import Records
from spatial_assets.wording import counted

KINDS = ("added", "removed", "moved", "edited")


@dataclass(frozen=True)
class LayerChange:
    """One layer's publications in a period."""

    layer: str
    publications: Sequence[Published]
    """Oldest first."""
    version_before: str | None
    features_before: int | None
    """This and `version_before` are None for a layer that is new."""

    @property
    def latest(self) -> Published:
        """The publication that is served now."""
        return self.publications[-1]

    @property
    def counts(self) -> dict[str, int] | None:
        """The changed rows by kind, summed over the publications. None unless all were counted."""
        compared = self.publications[self.version_before is None :]  # a first has no baseline
        changes = [each.changes for each in compared if each.changes is not None]
        if not compared or len(changes) < len(compared):
            return None
        return {kind: sum(each[kind] for each in changes) for kind in KINDS}

    @property
    def has_same_rows(self) -> bool:
        """Whether the new versions were compared, and changed no row."""
        is_compared = self.version_before is not None and self.counts is not None
        return is_compared and not any((self.counts or {}).values())

    @property
    def share(self) -> float:
        """The share of the layer that changed, as far as that is known."""
        before, now = self.features_before or 0, self.latest.features
        changed = sum(self.counts.values()) if self.counts else abs(now - before)
        return changed / max(before, now, 1)

    @property
    def size(self) -> str:
        """The number of features now, with the number before if that was another."""
        now = counted(self.latest.features)
        is_same = self.features_before in (None, self.latest.features)
        return now if is_same else f"{now}, from {self.features_before:,}"

    @property
    def remark(self) -> str:
        """What the counts do not show, in a few words, or else ""."""
        versions = counted(len(self.publications), "version")
        if self.latest.is_rollback:
            return f"recalled, and rolled back to version {self.latest.version}"
        if any(each.is_rollback for each in self.publications):
            return "recalled, and replaced by a later delivery"
        if self.version_before is None:
            return "new" if len(self.publications) == 1 else f"new, and then changed ({versions})"
        if self.latest.version == self.version_before:
            return "changed, and is back as it was"
        if self.counts is None:
            return "changed rows were not counted"
        return f"over {versions}" if len(self.publications) > 1 else ""

    def to_dict(self) -> dict[str, Any]:
        """Return the change as `report --json` gives it."""
        return {
            "layer": self.layer,
            "version_before": self.version_before,
            "features_before": self.features_before,
            "features": self.latest.features,
            "counts": self.counts,
            "versions": [
                {
                    "version": each.version,
                    "published_at": each.at.isoformat(),
                    "rollback": each.is_rollback,
                    "features": each.features,
                    "counts": each.changes and {kind: each.changes[kind] for kind in KINDS},
                }
                for each in self.publications
            ],
        }


def changes_since(records: Records, layers: Collection[str], moment: datetime) -> list[LayerChange]:
    """Return the change of each of these layers that has changed, the largest share first.

    New layers come last.
    """
    by_layer: dict[str, list[Published]] = {}
    for publication in periods.published_since(records, moment):
        if publication.layer in layers:
            by_layer.setdefault(publication.layer, []).append(publication)

    before = periods.served_before(records, moment) if by_layer else {}
    changes = [
        LayerChange(layer, publications, *before.get(layer, (None, None)))
        for layer, publications in by_layer.items()
    ]
    changed = (change for change in changes if not change.has_same_rows)
    return sorted(changed, key=lambda each: (each.version_before is None, -each.share, each.layer))
