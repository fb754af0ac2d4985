"""Pages of GML. GDAL reads them as one document, for its knowledge of GML's many geometries."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from lxml import etree

from spatial_assets.geo.geometry.arrays import Points
from spatial_assets.resources.formats.core.features import AnyCase, Features, ReadOptions
from spatial_assets.resources.formats.pages.columns import TextPage
from spatial_assets.resources.formats.pages.manifest import Manifest
from spatial_assets.resources.formats.pages.stored import StoredPages

FORMAT = "gml"
ID_COLUMN = "gml_id"
_NAMESPACES = ("http://www.opengis.net/gml/3.2", "http://www.opengis.net/gml")
_IDS = [f"{{{gml}}}id" for gml in _NAMESPACES]
_PROLOGUE = re.compile(rb"(?s)(?:\xef\xbb\xbf)?\s*(<\?xml.*?\?>)?")
_QUOTED = rb"""\s*=\s*(?:"[^"]*"|'[^']*')"""
_ROOT = re.compile(rb"<(?:[\w.-]+:)?FeatureCollection(?:\s+[^\s=>]+" + _QUOTED + rb")*")
_LINKS = re.compile(rb"\s(?:next|previous|\w+:schemaLocation)" + _QUOTED)
_COUNTS = re.compile(rb"\snumber\w+" + _QUOTED)
_NUMBER = rb"-?\d+\.?\d*(?:[eE][-+]?\d+)?"
_POSITION = re.compile(
    rb"<(?:\w+:)?(?:pos|posList|coordinates)\b[^>]*>\s*(%s)[\s,]+(%s)" % (_NUMBER, _NUMBER)
)


def parsed(body: bytes) -> Any:
    """Parse XML and return its root element. Nothing that it refers to is fetched or expanded."""
    parser = etree.XMLParser(
        resolve_entities=False,
        huge_tree=True,
        remove_blank_text=True,
        collect_ids=False,
        remove_comments=True,
        remove_pis=True,
    )
    return etree.fromstring(body.lstrip(), parser)


def without_links(body: bytes) -> bytes:
    """Return a page without its root's links to other pages and schemas.

    Those links repeat the request.
    """
    return _with_root(body, _LINKS)


def _with_root(body: bytes, without: re.Pattern[bytes]) -> bytes:
    """Return a page with the matches of `without` removed, up to the end of its root's tag."""
    root = _ROOT.search(body)
    assert root
    return without.sub(b"", body[: root.end()]) + body[root.end() :]


def features_in(collection: Any) -> list[Any]:
    """Return the feature elements of a parsed feature collection."""
    members = collection.iterchildren("{*}member", "{*}featureMember", "{*}featureMembers")
    return [feature for member in members for feature in member]


def id_of(feature: Any) -> str:
    """Return a feature's `gml:id` or `fid`, or "" if it has neither."""
    return str(feature.get(_IDS[0]) or feature.get(_IDS[1]) or feature.get("fid", ""))


def take_contents(collection: Any, features: list[Any]) -> list[bytes]:
    """Return each feature's properties as XML, for comparing features between replies.

    This changes the tree. It takes out the ids and bounding boxes, which servers make anew for each
    reply, and overwrites the text around each feature.
    """
    etree.strip_attributes(collection, "fid", *_IDS)
    etree.strip_elements(collection, *(f"{{{gml}}}boundedBy" for gml in _NAMESPACES))
    # Writing the tree once and cutting it up is far quicker than writing each feature.
    mark = secrets.token_hex(8)
    for feature in features:
        feature.text = feature.tail = mark
    return list(etree.tostring(collection, encoding="utf-8").split(mark.encode())[1::2])


def take_unknown_properties(collection: Any, features: list[Any], known: list[str]) -> set[str]:
    """Return the tags of the features' properties that are not among the `known` ones.

    This takes the known properties out of the tree.
    """
    # Stripping a property that has its feature's own tag would take the feature with it.
    etree.strip_elements(collection, *{*known} - {feature.tag for feature in features[:1]})
    return {child.tag for feature in features for child in feature}


def positions(body: bytes) -> Points:
    """Return the first two numbers of each point, line and ring in some pages, as written."""
    return np.array(_POSITION.findall(body), float).reshape(-1, 2).T


@contextmanager
def read(pages: StoredPages, options: ReadOptions, scratch: Path) -> Iterator[Features]:
    """Open all the pages through GDAL as one layer, without the rows that they repeat.

    If the features are as plain as their schema says, which `Manifest.geometry` shows, every column
    is text. The axes stay in the service's order.
    """
    from spatial_assets.resources import gdal
    from spatial_assets.resources.formats import gdal_reader, staging
    from spatial_assets.resources.formats.gdal.dataset import Dataset

    manifest, path = pages.manifest, scratch / f"{pages.folder.stem}.gml"
    _join(pages, path)

    # The download has settled the order of the axes.
    settings = {"SWAP_COORDINATES": "NO", "EXPOSE_GML_ID": "YES" if manifest.has_ids else "NO"}
    if manifest.geometry:
        path.with_suffix(".gfs").write_bytes(_description(manifest))
        dataset = Dataset(path, pages.folder.stem, path.stat().st_size, has_one_layer=True)
    else:
        # Links to other features, units and the reasons for nulls are XML attributes.
        with gdal.option("GML_ATTRIBUTES_TO_OGR_FIELDS", "YES"):
            dataset = staging.stage(path, scratch / "staged", None)
        texts = [name for name, kind in manifest.kinds.items() if kind == "text"]
        _, _, column = (options.layer or "").rpartition(":")
        is_column = (options.layer or "").count(":") > 1
        options = ReadOptions(
            column if is_column else None, text_columns=AnyCase([*options.text_columns, *texts])
        )

    with gdal_reader.read(replace(dataset, options=settings), options) as features:
        yield replace(features, batches=_without_overlap(features.batches, manifest))


def text_pages(features: Features) -> Iterator[TextPage]:
    """Yield each batch of features whose columns are all text as a `TextPage`."""
    for batch in features.batches:
        *columns, wkb = batch.columns
        yield TextPage(dict(zip(features.attributes.names, columns, strict=True)), {}, wkb)


def _join(pages: StoredPages, path: Path) -> None:
    """Write all the pages to `path`, within one outer feature collection."""
    with path.open("wb") as file:
        for number, body in enumerate(pages.bodies()):
            prologue = _PROLOGUE.match(body)
            assert prologue
            if not number:
                file.write(
                    (prologue[1] or b"") + b'<FeatureCollection xmlns="http://www.opengis.net/gml">'
                )
            # A page's own counts would make the joined file look like one page of a longer reply.
            file.write(_with_root(body, _COUNTS)[prologue.end() :])
        file.write(b"</FeatureCollection>")


def _description(manifest: Manifest) -> bytes:
    """Return the content of a .gfs file, which spares GDAL a pass to find the columns."""

    def element(tag: str, *children: Any, **texts: str) -> Any:
        made = etree.Element(tag)
        for name, text in texts.items():
            etree.SubElement(made, name).text = text
        made.extend(children)
        return made

    paths = {
        n: f"{n}|timePosition" if kind == "instant" else n for n, kind in manifest.kinds.items()
    }
    properties = (
        element("PropertyDefn", Name=n, ElementPath=p, Type="String") for n, p in paths.items()
    )
    feature = element(
        "GMLFeatureClass",
        *properties,
        Name=manifest.element,
        ElementPath=manifest.element,
        GeometryElementPath=str(manifest.geometry),
    )
    return bytes(etree.tostring(element("GMLFeatureClassList", feature), encoding="utf-8"))


def _without_overlap(
    batches: Iterator[pa.RecordBatch], manifest: Manifest
) -> Iterator[pa.RecordBatch]:
    starts = np.cumsum([0, *(page.rows for page in manifest.pages)])
    repeats = [start for start, page in zip(starts, manifest.pages, strict=False) if page.overlap]
    first_row = 0
    for batch in batches:
        yield batch.filter(~np.isin(np.arange(len(batch)) + first_row, repeats))
        first_row += len(batch)
