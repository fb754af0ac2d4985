"""Whether a delivery is all there."""

from dataclasses import dataclass

from checks.verdicts import Check, Result, counted


@dataclass(frozen=True)
class Tally:
    declared: int | None
    """What the file's header says, if it says."""
    read: int
    written: int
    set_aside: int
    without_geometry: int

    @property
    def located(self) -> int:
        return self.written - self.without_geometry


def judge_completeness(
    tally: Tally, last: Tally | None, *, allow_empty: bool, max_loss: float
) -> Result:
    def failure(message: str, *, acceptable: bool = True) -> Result:
        return Result(Check.COMPLETENESS, False, message, acceptable)

    if tally.declared not in (None, tally.read):
        message = f"It declares {counted(tally.declared or 0)}, but {tally.read:,} could be read."
        return failure(message, acceptable=False)
    if tally.written + tally.set_aside != tally.read:
        return failure(
            f"Of {counted(tally.read)} read, {tally.written:,} were written.", acceptable=False
        )
    if not tally.located and not allow_empty:
        what = (
            f"None of its {counted(tally.read, 'row')} has a geometry"
            if tally.read
            else "It is empty"
        )
        return failure(f"{what}. `allow_empty: true` in layers.yaml permits that.")
    if last and tally.written:
        for now, before, noun in (
            (tally.written, last.written, ""),
            (tally.located, last.located, " with a geometry"),
        ):
            if now < before * (1 - max_loss):
                return failure(
                    f"It has {counted(now)}{noun}, where the last good version has {before:,}. "
                    f"`max_loss` allows a fall of {max_loss:.0%}."
                )
    details = [
        f", {count:,} {what}"
        for count, what in (
            (tally.without_geometry, "without geometry"),
            (tally.set_aside, "set aside"),
        )
        if count
    ]
    return Result(Check.COMPLETENESS, True, f"{counted(tally.read)} read{''.join(details)}.")
