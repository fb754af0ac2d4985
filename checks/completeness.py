"""Whether a delivery is all there."""

from collections.abc import Iterator

from checks.core.check import Assessment, Check, Finding
from checks.core.criteria import MAX_LOSS, Criteria
from checks.core.scan import Scan, Tally
from checks.core.wording import counted

# A small feed halves by chance, so a fall of no more rows than this shows nothing.
FEW_ROWS = 10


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
            warnings=[loss[1]] if loss and not findings else [],
        )


def _findings(tally: Tally, criteria: Criteria) -> Iterator[Finding]:
    if tally.declared is not None and tally.declared != tally.read:
        message = f"It declares {counted(tally.declared)}, but {tally.read:,} could be read."
        yield Finding("features unread", message, acceptable=False)
    elif tally.written + tally.set_aside != tally.read:
        message = f"Of {counted(tally.read)} read, {tally.written:,} were written."
        yield Finding("features unwritten", message, acceptable=False)
    elif not tally.located and not criteria.allow_empty:
        seen = "It is empty"
        if tally.read:
            seen = f"None of its {counted(tally.read, 'row')} has a geometry"
        setting = "`allow_empty: true`"
        yield Finding("empty", f"{seen}. {setting} in layers.yaml permits that.", setting=setting)
    # A stricter setting is meant to the row.
    elif loss := _loss(tally, criteria, FEW_ROWS if criteria.max_loss >= MAX_LOSS else 0):
        cause, seen = loss
        message = f"{seen} `max_loss` allows a fall of {criteria.max_loss:.0%}."
        yield Finding(cause, message, setting="`max_loss: 100%`")


def _loss(tally: Tally, criteria: Criteria, few: int) -> tuple[str, str] | None:
    """A fall past `max_loss` of more than a `few` rows, as a cause and in words."""
    if criteria.baseline is None or not tally.written:
        return None
    last = criteria.baseline.report.tally
    counts = ((tally.written, last.written, ""), (tally.located, last.located, " with a geometry"))
    for now, before, which in counts:
        if now < before * (1 - criteria.max_loss) and before - now > few:
            seen = f"It has {counted(now)}{which}, where the last good version has {before:,}."
            return f"loss/from {before} to {now}", seen
    return None
