"""What a person should do next about a layer."""

import shlex

from checks.core.report import Report
from checks.crs.verdicts import Verdict
from resources.ledger.tables import Version
from spatial_assets.kinds.source import SourceLayer


def repair_options(report: Report) -> str | None:
    """The options of `repair` that the diagnosis points to, if it points anywhere."""
    if not report.conclusive or not report.crs_failed:
        return None
    best = report.candidates[0]
    options = (
        ["--crs", shlex.quote(best.crs)]
        if best.crs != report.read_as or not (best.swap_axes or best.wrap)
        else []
    )
    return " ".join(options + ["--swap-axes"] * best.swap_axes + ["--wrap"] * best.wrap)


def _crs_before_edit(layer: SourceLayer, report: Report, served: Version) -> str | None:
    """If that is the CRS which the diagnosis points to."""
    before = served.recipe.get("crs")
    is_named = repair_options(report) == f"--crs {before}"
    return before if before != layer.crs and is_named else None


def still_served(version: Version | None, *, frozen: bool = False) -> str:
    if version is None:
        return "Nothing has been published yet."
    day = f"{version.created_at.day} {version.created_at:%B}"
    return f"The version of {day} is " + (
        "frozen: do not use it." if frozen else "still published."
    )


def next_steps(
    name: str, layer: SourceLayer | None, report: Report | None, served: Version | None
) -> list[str]:
    """For a rejection: lines that end in a command or a setting. A derived `layer` is None."""
    steps: list[tuple[str, str]] = []
    if layer:
        steps.append(("Ask the publisher", f"spatial-assets evidence {name}"))
    if report and layer:
        if report.verdict is Verdict.UNDECLARED:
            named = report.candidates[0].crs if report.conclusive else "EPSG:…"
            steps.append(("Or declare its CRS", f"`crs: {named}` in layers.yaml"))
        elif report.verdict is Verdict.OUTSIDE_EXPECTED and report.crs_failed:
            steps.append(("Or, if the layer has grown", "widen `extent` in layers.yaml"))
        elif (
            report.verdict is Verdict.CRS_CHANGED
            and report.conclusive
            and report.candidates[0].crs == report.read_as
        ):
            steps.append(("Or, if the change will last", f"`crs: {report.read_as}` in layers.yaml"))
        elif layer.override and repair_options(report) == f"--crs {report.declared_crs}":
            steps.append(("Or, if its label is right", "remove `override` from layers.yaml"))
        elif served and (before := _crs_before_edit(layer, report, served)):
            steps.append(("Or, if `crs` was changed by mistake", f"`crs: {before}` in layers.yaml"))
        elif options := repair_options(report):
            steps.append(("Or repair it here", f"spatial-assets repair {name} {options}"))
        elif report.crs_failed and report.sustained and not report.misconverted:
            steps.append(
                ("Or, once you know the CRS", f"spatial-assets repair {name} --crs EPSG:…")
            )
        if report.crs_failed and not report.sustained and report.offending:
            steps.append(("Or set such rows aside", "`quarantine_up_to` in layers.yaml"))
    if report and report.failures and all(result.acceptable for result in report.failures):
        steps.append(
            ("Or, if it is right" if steps else "If it is right", f"spatial-assets accept {name}")
        )
    width = max((len(title) for title, _ in steps), default=0) + 2
    return [f"{title + ':':{width}} {action}" for title, action in steps]
