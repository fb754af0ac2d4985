"""Look for a source layer that has moved, on its own server or in its own archive.

A candidate is read as the layer would be, and compared with the last version row by row. The result
is only ever a sentence for the layer's owner.
"""

import json
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.report import Report
from spatial_assets.gate.collecting import ARTIFACT
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.geometry.arrays import MAJORITY
from spatial_assets.layers.base import LayerInputs
from spatial_assets.pipeline.step import LayerView
from spatial_assets.pipeline.validating.delivery_names import last_delivery_name, stopped
from spatial_assets.pipeline.versions import criteria
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.comparison import compare
from spatial_assets.resources.errors import DeliveryError, SpatialAssetsError
from spatial_assets.resources.formats.pages.manifest import is_download
from spatial_assets.resources.formats.reading import layer_names, open_features
from spatial_assets.resources.ledger.tables import Version
from spatial_assets.resources.sources.base import OtherLayer, Sought, likeness
from spatial_assets.resources.sources.web.addresses import query_of, shown
from spatial_assets.resources.sources.web.failures import FetchError
from spatial_assets.resources.storage.digests import digest

# The most layers of an archive that are opened, and the most candidates that are read whole.
MOST_OPENED, MOST_READ = 20, 3
# A candidate that has this share of the rows unchanged ends the search.
SURE_SHARE = 0.9
# A delivery is other data if it has less than this share of its rows in common with the baseline.
OTHER_SHARE = 0.1
# A layer that is gone fails at every run, and its server is searched only this often.
SEARCH_EVERY_S = 24 * 3600
# ArcGIS answers 400 or 404 for a service that is gone, and older servers 500.
_GONE = (400, 404, 410, 500)


class _Match(NamedTuple):
    unchanged: float
    """The share of the last version's rows that a candidate has as they were."""
    found: float
    """The share that it has in the same place, whatever their values."""
    other: OtherLayer


def may_have_moved(error: SpatialAssetsError) -> bool:
    """Whether a failure to fetch a source says that its layer is not there."""
    if isinstance(error, FetchError):
        return error.status in _GONE
    return isinstance(error, DeliveryError)


def with_relocation(view: LayerView, validation: Validation, path: Path) -> Validation:
    """Return the validation with word of where the layer has gone, if its delivery is other data.

    Other data may pass every check. It is stopped if the service also gives it another name.
    """
    report = validation.report
    if view.baseline is None or (report.passed and not is_download(path)):
        return validation
    last_name = last_delivery_name(view).stem
    has_other_name = is_download(path) and path.stem != last_name
    # Another layer of the same pattern, such as meters beside valves, looks like a mere shift.
    if not (_is_other_data(validation) or (has_other_name and not report.passed)):
        return validation

    if report.passed and has_other_name:
        explanation = Explanation(
            "The address gives another layer",
            f"The service now gives {path.stem} where it gave {last_name}, and hardly a row is "
            "the same.",
            "Please tell us where the layer is now.",
        )
        report = stopped(validation, f"other_layer/{path.stem}", explanation).report
    if report.failures and (sentence := whereto(view, path)):
        last = report.failures[-1]
        told = replace(last, message=f"{last.message} {sentence}")
        report = replace(report, checks=[told if each is last else each for each in report.checks])
    return replace(validation, report=report)


def _is_other_data(validation: Validation) -> bool:
    baseline, scan = validation.criteria.baseline, validation.scan
    if not (baseline and scan and baseline.report.tally.written and baseline.artifact()):
        return False
    comparison = scan.compare(baseline)
    if comparison is None:  # the delivery is empty
        return True
    return len(comparison.pairs) < OTHER_SHARE * min(len(comparison.old), len(comparison.new))


def whereto(view: LayerView, delivery: Path | None = None) -> str:
    """Return sentences on the layer that matches the last version, or "" if none is found.

    `delivery` is what the source gives now, if it gives anything.
    """
    if view.baseline is None or not view.baseline.features:
        return ""
    baseline = view.with_report(view.baseline)
    if delivery and not is_download(delivery):
        return _search(view, baseline, delivery)
    if view.project.sources[view.name].publisher_host is None:
        return ""

    layer = view.project.source_layers[view.name]
    name = digest([view.name, baseline.version, layer.source, layer.layer])[:16]
    memo = view.project.state_folder / "searches" / name
    with suppress(OSError):
        if time.time() - memo.stat().st_mtime < SEARCH_EVERY_S:
            return memo.read_text("utf-8")
    sentence = _search(view, baseline, None)
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(sentence, "utf-8")
    return sentence


def _search(view: LayerView, baseline: Version, archive: Path | None) -> str:
    """Search an archive or else the server, and return sentences on the best match, if any."""
    report, layer = Report.from_dict(baseline.report), view.project.source_layers[view.name]
    if (artifact := view.archive.artifact_if_whole(baseline)) is None:
        return ""
    columns = [each.source or each.name for each in report.columns if not each.row_id]
    name = (layer.layer or "").rpartition(":")[2] or last_delivery_name(view).stem
    sought = Sought(name, report.tally.delivered, columns)
    if archive:
        others = _in_archive(view, archive, sought)
    else:
        others = iter(view.project.sources[view.name].other_layers(sought))

    matches = []
    for other in islice(others, MOST_READ):
        with suppress(SpatialAssetsError):
            matches.append(_compared(view, Artifact(artifact, report), other, archive))
            if matches[-1].unchanged >= SURE_SHARE:
                break
    best = max((m for m in matches if m.found > MAJORITY), key=lambda m: m[:2], default=None)
    return _in_words(best, has_layer=layer.layer is not None) if best else ""


def _in_archive(view: LayerView, archive: Path, sought: Sought) -> Iterator[OtherLayer]:
    """Yield the layers of a file or an archive that may be the sought one, the likeliest first."""
    reading, names = view.project.source_layers[view.name].reading, []
    with suppress(SpatialAssetsError):
        names = layer_names(archive, has_geometry=reading.has_geometry)
    # A lone layer is the one that was read, unless `layer` names another.
    if reading.all_parts or (len(names) == 1 and reading.layer is None):
        return

    names = sorted(
        {*names} - {reading.layer}, key=lambda name: (-likeness(name, sought.name), name)
    )
    for name in names[:MOST_OPENED]:
        is_possible = False
        with (
            suppress(SpatialAssetsError),
            open_features(archive, replace(reading, layer=name)) as rows,
        ):
            is_possible = sought.may_be(rows.stated_count, rows.attributes.names)
        if is_possible:
            yield OtherLayer(f'The layer "{name}" of {archive.name}', name, None, name)


def _compared(view: LayerView, old: Artifact, other: OtherLayer, archive: Path | None) -> _Match:
    """Read a candidate with the layer's own settings, and compare it with the last version."""
    layer, root = view.project.source_layers[view.name], view.project.root
    layer = layer.model_copy(update={"source": other.address or layer.source, "layer": other.layer})
    path = archive or layer.open_source(root).snapshot(view.new_folder() / "candidate").path
    layer_inputs = LayerInputs(
        files=[path], text_columns=old.report.text_columns, root=root, scratch=view.scratch
    )
    checked_by = replace(criteria.for_preview(view, view.name, ()), is_first=False)
    validation = layer.run_gate(layer_inputs, checked_by, view.new_folder())

    new = Artifact(validation.folder / ARTIFACT, validation.report)
    counts = compare(old, new, (), checked_by.is_volatile).counts
    found = counts["unchanged"] + counts["edited"]
    return _Match(counts["unchanged"] / len(old), found / len(old), other)


def _in_words(match: _Match, *, has_layer: bool) -> str:
    def percent(share: float) -> str:
        return f"{math.floor(share * 1000) / 10:g}%"  # so that 100% means all

    other, evidence = match.other, f"matches {percent(match.unchanged)} of the last version"
    if match.unchanged <= MAJORITY:
        evidence = f"has {percent(match.found)} of the last version's shapes, with other values"
    edit = f"`layer: {json.dumps(other.layer, ensure_ascii=False)}`"
    if other.address:
        edit = f"`source: {shown(other.address)}`"
        if query_of(other.address):
            edit += ", with the parameters that it has now"
        if has_layer:
            edit += ", and remove `layer`"
    return f"{other.title} {evidence}. If it is the same layer, set {edit}."
