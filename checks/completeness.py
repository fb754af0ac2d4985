"""Whether a delivery is all there."""

from collections.abc import Iterator
from typing import NamedTuple

from checks.core.check import Assessment, Check, Finding
from checks.core.complaint import Complaint
from checks.core.criteria import MAX_LOSS, Criteria
from checks.core.scan import Scan, Tally
from checks.core.wording import counted

# A small feed halves by chance, so a fall of no more rows than this shows nothing.
FEW_ROWS = 10
_EXPORT_AGAIN = "Please export it again, check that it is complete, and send it."


class _Loss(NamedTuple):
    before: int
    now: int
    of_geometry: bool

    def __str__(self) -> str:
        which = " with a geometry" * self.of_geometry
        return (
            f"It has {counted(self.now)}{which}, where the last good version has {self.before:,}."
        )

    @property
    def complaint(self) -> Complaint:
        which = " with a position" * self.of_geometry
        return Complaint(
            f"Many {'positions' if self.of_geometry else 'records'} are missing",
            f"It has {counted(self.now, 'usable record')}{which}, against {self.before:,} in "
            "the last delivery that we used.",
            "Please confirm that so many are meant to be gone, or send the complete file.",
        )


class Completeness(Check):
    name = "completeness"
    description = "Every feature is there, and the count has not collapsed."

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        tally = scan.tally
        others = {"without geometry": tally.without_geometry, "set aside": tally.set_aside}
        details = "".join(f", {count:,} {what}" for what, count in others.items() if count)
        findings, loss = list(_findings(tally, criteria)), _loss(tally, criteria, 0)
        return Assessment(
            f"{counted(tally.read)} read{details}.",
            findings,
            figures={"read": tally.read, "written": tally.written},
            warnings=[str(loss)] if loss and not findings else [],
        )


def _findings(tally: Tally, criteria: Criteria) -> Iterator[Finding]:
    if tally.declared is not None and tally.declared != tally.read:
        message = f"It declares {counted(tally.declared)}, but {tally.read:,} could be read."
        seen = f"It says that it has {tally.declared:,} records, but we found {tally.read:,}."
        complaint = Complaint("Part of the file is missing", seen, _EXPORT_AGAIN)
        yield Finding("features unread", message, acceptable=False, complaint=complaint)
    elif tally.written + tally.set_aside != tally.read:
        message = f"Of {counted(tally.read)} read, {tally.written:,} were written."
        yield Finding("features unwritten", message, acceptable=False)
    elif not tally.located and not criteria.allow_empty:
        seen = "It is empty"
        if tally.read:
            seen = f"None of its {counted(tally.read, 'row')} has a geometry"
        setting = "`allow_empty: true`"
        complaint = Complaint("The file is empty", "It has no records.", _EXPORT_AGAIN)
        if tally.read:
            lack = f"None of its {counted(tally.read, 'record')} has a position."
            complaint = Complaint("The positions are missing", lack, _EXPORT_AGAIN)
        message = f"{seen}. {setting} in layers.yaml permits that."
        yield Finding("empty", message, setting=setting, complaint=complaint)
    # A stricter setting is meant to the row.
    elif loss := _loss(tally, criteria, FEW_ROWS if criteria.max_loss >= MAX_LOSS else 0):
        message = f"{loss} `max_loss` allows a fall of {criteria.max_loss:.0%}."
        cause = f"loss/from {loss.before} to {loss.now}"
        yield Finding(cause, message, setting="`max_loss: 100%`", complaint=loss.complaint)


def _loss(tally: Tally, criteria: Criteria, few: int) -> _Loss | None:
    """A fall past `max_loss`, of more than a `few` rows."""
    if criteria.baseline is None or not tally.written:
        return None
    last = criteria.baseline.report.tally
    falls = _Loss(last.written, tally.written, False), _Loss(last.located, tally.located, True)
    kept = 1 - criteria.max_loss
    return next((f for f in falls if f.now < kept * f.before and f.before - f.now > few), None)
