"""The CRS check's answer, in a word."""

from enum import StrEnum

# A stray record is a typing error. Faults in this many rows come from the export.
SUSTAINED_ROWS, SUSTAINED_SHARE = 3, 0.05


class Verdict(StrEnum):
    """What the CRS check concludes. `docs/verdicts.md` says what each value means."""

    OK = "ok"
    UNDECLARED = "undeclared"
    CRS_CHANGED = "crs_changed"
    OUT_OF_DOMAIN = "out_of_domain"
    OUT_OF_AREA = "out_of_area"
    AXIS_SWAPPED = "axis_swapped"
    DISPLACED = "displaced"
    OUTSIDE_EXPECTED = "outside_expected"
