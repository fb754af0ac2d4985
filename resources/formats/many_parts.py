"""`matches: all`: read every dataset in a folder or an archive as one delivery."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
from pyproj.exceptions import CRSError

from spatial_assets.checks.core.columns import ASKED_FOR, ROW_ID
from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.checks.core.parts import Part
from spatial_assets.geo.proj.heights import Heights
from spatial_assets.geo.proj.interpretation import is_known, is_placeholder, label
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core import combining
from spatial_assets.resources.formats.core.batches import joined
from spatial_assets.resources.formats.core.features import AnyCase, Features, ReadOptions
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.match_names import series
from spatial_assets.resources.formats.registry import SPATIAL
from spatial_assets.resources.storage.digests import literal_digest
from spatial_assets.wording import listed

# Two parts of one length that agree in so many rows are taken for copies.
COMPARED_ROWS = 20
Open = Callable[[Path, ReadOptions], AbstractContextManager[Features]]


@dataclass
class _Parts:
    """The parts of a delivery, and how to open them.

    Each part is opened to see its columns and again to be read, so only one is ever open.
    """

    paths: dict[str, Path]
    options: ReadOptions
    open: Open

    @contextmanager
    def opened(self, name: str) -> Iterator[Features]:
        """Open one part, and add its name to any `DeliveryError`."""
        try:
            with self.open(self.paths[name], self.options) as features:
                yield features
        except DeliveryError as error:
            raise error.in_part(name) from None

    def head(self, name: str) -> Features:
        """Return a part's features without their rows: its columns, CRS and count."""
        with self.opened(name) as features:
            return replace(features, batches=iter(()))

    def filled(self, name: str, columns: Collection[str]) -> set[str]:
        """Return those of `columns` in which the part has any value."""
        with self.opened(name) as features:
            return {c for b in features.batches for c in columns if b[c].null_count < len(b)}


def read(paths: Mapping[str, Path], options: ReadOptions, open_one: Open) -> Features:
    """Return the features of all the parts in turn, under one set of columns.

    `paths` has each part under the name that the publisher knows it by, and `open_one` opens a
    single part. Parts that disagree on the CRS are refused.
    """
    found, notes = _Parts(dict(paths), options, open_one), list[str]()
    heads = _heads(found, notes)

    ids = {
        f.name for head in heads.values() for f in head.attributes if ROW_ID in (f.metadata or {})
    }
    if lacking := [name for name in heads if not ids.issubset(heads[name].attributes.names)]:
        # Ids that only number the rows were left out of these parts, and would be null beside
        # the other parts' ids. So they are asked for.
        found.options = replace(options, id_columns=AnyCase([*options.id_columns, *ids]))
        heads |= {name: found.head(name) for name in lacking}

    columns, clashes = _columns(found, heads)
    if clashes:  # in a table, a column may be text only because of another part's values
        texts = {field.name for name in clashes for field in columns[name].values()}
        found.options = replace(
            found.options, text_columns=AnyCase([*options.text_columns, *texts])
        )
        heads = {name: found.head(name) for name in heads}
        columns, clashes = _columns(found, heads)

    fields = [_field(name, each) for name, each in columns.items()]
    filled = {name: head for name, head in heads.items() if head.stated_count != 0} or heads
    filled = _with_promised_crs(filled, options.crs)
    _require_one_crs(filled)

    features = replace(
        next(iter(filled.values())),
        attributes=pa.schema(fields),
        crs_is_assumed=all(head.crs_is_assumed for head in filled.values()),
        stated_count=_total(heads.values()),
        notes=notes,
        unreadable={},
        declares_columns=all(head.declares_columns for head in heads.values()),
        text_columns=sorted(
            {n for h in heads.values() for n in h.text_columns if n in options.text_columns}
        ),
        date_orders={n: order for h in heads.values() for n, order in h.date_orders.items()},
        dates_as_before=sorted({n for h in heads.values() for n in h.dates_as_before}),
        parts=[],
        disagreements=_disagreements(heads, filled, clashes),
    )
    spellings = combining.aligned({name: head.attributes for name, head in heads.items()})
    return replace(features, batches=joined(_batches(found, heads, spellings, features)))


def _heads(found: _Parts, notes: list[str]) -> dict[str, Features]:
    """Return the head of each part that is spatial data, and note the parts that are skipped.

    A CSV file with no coordinates, for example, is taken for documentation and skipped. But it is
    an error if other parts in the same format do hold spatial data.
    """
    heads, errors = {}, {}
    for name in found.paths:
        try:
            heads[name] = found.head(name)
        except DeliveryError as error:
            errors[name] = error

    formats = {suffix(found.paths[name]) for name in heads}
    for name, failure in errors.items():
        kind = suffix(found.paths[name])
        may_be_spatial = kind in formats or kind in SPATIAL or failure.defect is Defect.ENCODING
        if may_be_spatial or not heads:
            raise failure
    if errors:
        notes.append(
            f"These files were skipped, as they hold no spatial data: {listed([*errors])}."
        )
    return heads


def _columns(
    found: _Parts, heads: Mapping[str, Features]
) -> tuple[dict[str, dict[str, pa.Field]], dict[str, str]]:
    """Return the fields that decide each column's type, and the columns whose types clash.

    The fields are by column and then by part. Each clash has a description of its types.
    """
    columns = combining.aligned({name: head.attributes for name, head in heads.items()})
    doubtful = [
        name for name, each in columns.items() if combining.common_type(each.values()) is None
    ]
    for part in heads if doubtful else ():
        own = {columns[name][part].name: name for name in doubtful if part in columns[name]}
        for blank in own.keys() - found.filled(part, own):  # an empty column's type says nothing
            del columns[own[blank]][part]
    clashing = (name for name in doubtful if combining.common_type(columns[name].values()) is None)
    return columns, {name: combining.by_type(columns[name]) for name in clashing}


def _field(name: str, fields: Mapping[str, pa.Field]) -> pa.Field:
    given = [field.metadata for field in fields.values()]
    asked_for = (each for each in given if each and each.get(ROW_ID) == ASKED_FOR)
    metadata = next(asked_for, given[0] if given else None)
    return pa.field(name, combining.common_type(fields.values()) or pa.string(), metadata=metadata)


def _total(heads: Collection[Features]) -> int | None:
    counts = [head.stated_count for head in heads if head.stated_count is not None]
    return sum(counts) if len(counts) == len(heads) else None


def _disagreements(
    heads: Mapping[str, Features], filled: Collection[str], clashes: Mapping[str, str]
) -> dict[str, str]:
    """Return, by column, how the parts differ: in its type, or in whether they have it."""
    found = {name: f"is {types}" for name, types in clashes.items()}
    for name, fields in combining.aligned({n: heads[n].attributes for n in filled}).items():
        lacking = [part for part in filled if part not in fields]
        if not lacking or any(ROW_ID in (field.metadata or {}) for field in fields.values()):
            continue
        is_odd = len(fields) < len(lacking)
        found[name] = (
            f"is only in {listed([*fields])}" if is_odd else f"is not in {listed(lacking)}"
        )
    return found


def _with_promised_crs(heads: dict[str, Features], promised: str | None) -> dict[str, Features]:
    """Give the promised CRS to the parts that declare none, if other parts do declare one."""

    def declares(head: Features) -> bool:
        is_empty = head.crs is None or (is_known(head.crs) and is_placeholder(head.crs))
        return not (is_empty or head.crs_is_assumed)

    if promised is None or not any(map(declares, heads.values())):
        return heads
    return {
        name: head if declares(head) else replace(head, crs=promised, crs_is_assumed=False)
        for name, head in heads.items()
    }


def _require_one_crs(heads: Mapping[str, Features]) -> None:
    """Refuse parts that disagree on the CRS, naming the odd parts before the majority."""
    known: list[Features] = []
    groups = {}
    for name, head in heads.items():
        if (group := next((n for n, k in enumerate(known) if _is_alike(k, head)), None)) is None:
            group = len(known)
            known.append(head)
        groups[name] = group
    if len(known) == 1:
        return

    def described(group: int) -> str:
        head, names = known[group], [name for name in groups if groups[name] == group]
        crs = head.datum_name or (label(head.crs) if head.crs else "no CRS")
        if head.crs and is_known(head.crs) and (heights := Heights.of(head.crs)):
            crs += f" with {heights}"
        return f"{listed(names)} {'has' if len(names) == 1 else 'have'} {crs}"

    *odd, usual = (
        described(group) for group, _ in reversed(Counter(groups.values()).most_common())
    )
    raise DeliveryError(
        f"The delivery's parts disagree on the CRS: {'; '.join(odd)}, but {usual}.",
        advice="If the publisher means them to differ, give each CRS a layer of its own, and "
        "combine those layers with `union`.",
    )


def _is_alike(one: Features, other: Features) -> bool:
    if (one.datum_name, one.edges) != (other.datum_name, other.edges):
        return False
    try:
        if one.crs == other.crs or not (one.crs and other.crs):
            return one.crs == other.crs
        stated = {*filter(None, map(Heights.of, (one.crs, other.crs)))}
        return same_crs(one.crs, other.crs) and len(stated) <= 1
    except CRSError:
        return False


def _batches(
    found: _Parts,
    heads: Collection[str],
    columns: Mapping[str, Mapping[str, pa.Field]],
    whole: Features,
) -> Iterator[pa.RecordBatch]:
    """Yield each part's rows in turn, and add its notes, bad rows and `Part` to `whole`."""
    start = 0
    for name in heads:
        own = [each[name].name if name in each else None for each in columns.values()]
        with found.opened(name) as part:
            whole.unreadable.update(
                {start + n: f"{name}, {why}" for n, why in part.unreadable.items()}
            )
            rows, head = 0, list[object]()
            for batch in part.batches:
                rows += len(batch)
                head += batch.slice(0, COMPARED_ROWS - len(head)).to_pylist()
                yield combining.conformed(batch, own, whole.attributes, name)
            if part.stated_count not in (None, rows):
                raise DeliveryError(
                    f"{name} declares {part.stated_count:,} features, but {rows:,} could be read."
                )

        whole.notes += [note for note in part.notes if note not in whole.notes]
        whole.parts.append(Part(name, series(name), rows, literal_digest(head)[:16]))
        start += rows
