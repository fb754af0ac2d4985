"""The check that a delivery is all there."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.check import Assessment, Check, Finding
from spatial_assets.checks.core.criteria import MAX_LOSS, Criteria
from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.parts import Part, doubled, gone
from spatial_assets.checks.core.scan import Scan
from spatial_assets.checks.core.tally import Tally
from spatial_assets.wording import counted, listed

# A small feed halves by chance, so a fall of no more rows than this shows nothing.
FEW_ROWS = 10
_EXPORT_AGAIN = "Please export it again, check that it is complete, and send it."


class _Loss(NamedTuple):
    """A fall since the baseline in the number of rows, or of rows that have a geometry."""

    before: int
    now: int
    noun: str
    of_geometry: bool = False

    def __str__(self) -> str:
        which = " with a geometry" if self.of_geometry else ""
        now = counted(self.now, self.noun)
        return f"The new data has {now}{which}, where the last good version has {self.before:,}."

    @property
    def explanation(self) -> Explanation:
        which = " with a position" if self.of_geometry else ""
        return Explanation(
            f"Many {'positions' if self.of_geometry else 'records'} are missing",
            f"It has {counted(self.now, 'usable record')}{which}, against {self.before:,} in "
            "the last delivery that we used.",
            "Please confirm that so many are meant to be gone, or send the complete file.",
        )


class Completeness(Check):
    """The check that no rows or parts are missing, and that no part has come twice."""

    name = "completeness"
    description = "Every row is there, and the count has not collapsed."

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        tally = scan.tally
        before = criteria.baseline.report.parts if criteria.baseline and scan.parts else ()
        others = {
            "without geometry": tally.without_geometry,
            "set aside": tally.set_aside,
            "more left out by `where`": tally.filtered,
        }
        details = "".join(f", {count:,} {what}" for what, count in others.items() if count)

        findings = [
            *_missing_parts(before, scan.parts),
            *_doubled_parts(before, scan.parts),
            *_findings(tally, criteria),
        ]
        loss = _loss(tally, criteria, 0)
        return Assessment(
            f"{counted(tally.read, tally.noun)} read{details}.",
            findings,
            figures={"read": tally.read, "written": tally.written}
            | ({"filtered": tally.filtered} if tally.filtered else {}),
            warnings=[Caution(str(loss), loss.explanation.seen)] if loss and not findings else [],
        )


def _doubled_parts(before: Sequence[Part], now: Sequence[Part]) -> Iterator[Finding]:
    """Yield a finding if some parts seem to be copies or versions of each other."""
    if not (names := doubled(before, now)):
        return
    explanation = Explanation(
        "Some files seem to have come twice",
        f"{listed(names)} seem to be copies, or older and newer versions, of the same files.",
        "Please remove the older files, or confirm that all the files are meant.",
    )
    message = f"{listed(names)} are versions or copies of the same parts, so rows would double."
    yield Finding(f"versions/{', '.join(names)}", message, explanation=explanation)


def _missing_parts(before: Sequence[Part], now: Sequence[Part]) -> Iterator[Finding]:
    """Yield a finding if parts of the baseline are missing or empty.

    A small part can go without the count of rows falling far.
    """
    if not (missing := gone(before, now)):
        return
    names, is_one = listed(missing), len(missing) == 1
    explanation = Explanation(
        "Part of the delivery is missing",
        f"{names} {'was' if is_one else 'were'} in the last delivery that we used, and "
        f"{'is' if is_one else 'are'} now missing or empty.",
        "Please send all the files, or confirm that this is meant.",
    )
    message = (
        f"Of the {counted(len(before), 'part')} of the last good version, {names} "
        f"{'is' if is_one else 'are'} missing or empty."
    )
    yield Finding(f"parts/{', '.join(missing)}", message, explanation=explanation)


def _findings(tally: Tally, criteria: Criteria) -> Iterator[Finding]:
    """Yield the first fault in the counts: rows unread or unwritten, none at all, or a loss."""
    if tally.declared is not None and tally.declared != tally.delivered:
        declared = counted(tally.declared, tally.noun)
        message = f"The delivery declares {declared}, but {tally.delivered:,} could be read."
        seen = f"It says that it has {tally.declared:,} records, but we found {tally.delivered:,}."
        explanation = Explanation("Part of the file is missing", seen, _EXPORT_AGAIN)
        yield Finding("features unread", message, acceptable=False, explanation=explanation)
    elif tally.written + tally.set_aside != tally.read:
        message = f"Of {counted(tally.read, tally.noun)} read, {tally.written:,} were written."
        yield Finding("features unwritten", message, acceptable=False)
    elif not tally.located and not criteria.allow_empty:
        seen = "The new data is empty"
        if tally.read:
            seen = f"None of the {counted(tally.read, 'row')} has a geometry"
        setting = "`allow_empty: true`"
        explanation = Explanation("The file is empty", "It has no records.", _EXPORT_AGAIN)
        if tally.read:
            lack = f"None of its {counted(tally.read, 'record')} has a position."
            explanation = Explanation("The positions are missing", lack, _EXPORT_AGAIN)
        elif tally.filtered:
            seen = f"`where` leaves out all of its {counted(tally.filtered, 'row')}"
            lack = f"None of its {counted(tally.filtered, 'record')} is of the kind that we use."
            explanation = Explanation("The records that we use are missing", lack, _EXPORT_AGAIN)

        message = f"{seen}. {setting} in layers.yaml permits an empty layer."
        yield Finding("empty", message, setting=setting, explanation=explanation)
    # A `max_loss` below the default is meant exactly, so even a few rows count.
    elif loss := _loss(tally, criteria, FEW_ROWS if criteria.max_loss >= MAX_LOSS else 0):
        message = f"{loss} `max_loss` allows a fall of {criteria.max_loss:.0%}."
        cause = f"loss/from {loss.before} to {loss.now}"
        yield Finding(cause, message, setting="`max_loss: 100%`", explanation=loss.explanation)


def _loss(tally: Tally, criteria: Criteria, few: int) -> _Loss | None:
    """Return the fall since the baseline, if it exceeds both `max_loss` and `few` rows.

    If `where` has been edited since the baseline, the rows are counted before that filter.
    """
    if criteria.baseline is None or not tally.written:
        return None
    last = criteria.baseline.report.tally
    falls = [
        _Loss(last.written, tally.written, tally.noun),
        _Loss(last.located, tally.located, tally.noun, of_geometry=True),
    ]
    if not criteria.baseline.has_same_filter:
        falls = [_Loss(last.delivered, tally.delivered, tally.noun)]
    kept = 1 - criteria.max_loss
    return next((f for f in falls if f.now < kept * f.before and f.before - f.now > few), None)
