"""Keep a ledger from writing over files that it did not write.

A layer's receipt in the store names its owner, and the ledger entries that its files stand for. A
ledger that lacks those entries was lost, is older than the store, or is another project's. A ledger
that has the entries but is not the owner is a copy. The store may be public, so a receipt holds no
path.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.ledger.owners import Owner
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Decision, Progress, Publication
from spatial_assets.resources.storage.digests import digest
from spatial_assets.resources.storage.store import Confirm, Store, receipt_of, resolved, shown


class Receipt(BaseModel):
    """The content of `.<layer>.receipt`."""

    version: str
    published_at: datetime
    decided_at: datetime | None
    files: list[str]
    owner: str | None = None
    """The id of the ledger that wrote it. Stored format 2 had none."""
    predecessors: list[str] = Field(default_factory=list)
    """The ids that the owner has inherited, through `move` or by being moved to another path."""
    store: str
    """A digest of where the store lay, which shows when a store was copied with its project."""
    ledger_file: Path | None = Field(default=None, exclude=True)
    """The ledger's path, which only stored format 2 wrote. In that format `store` is a path too."""


def write_receipt(
    store: Store, owner: Owner, ledger: LedgerSnapshot, exports: Sequence[Export], confirm: Confirm
) -> str | None:
    """Bring the receipt of the exports' layer up to date, and return its stamp."""
    layer = exports[0].layer
    if published := ledger.published.get(layer):
        decided = ledger.decided.get(layer)
        receipt = Receipt(
            version=published.version,
            published_at=published.published_at,
            decided_at=decided.decided_at if decided else None,
            files=[export.file for export in exports if export.file],
            owner=owner.id,
            predecessors=owner.home.inherited,
            store=_place_digest(store, owner.id),
        )
        if receipt != _read(store, layer):
            store.publish_text(receipt.model_dump_json(), receipt_of(layer), confirm)
    return store.stamp(receipt_of(layer))


def sign_receipt(
    store: Store, ledger: Ledger, layer: str, confirm: Confirm, *, take_over: bool = False
) -> bool:
    """Put the ledger's present id on a receipt, and return whether it was another owner's.

    A receipt is left as it is if the ledger lacks the entries that it names, or if it is another
    owner's and `take_over` is false.
    """
    receipt, owner = _read(store, layer), ledger.owner
    if receipt is None or receipt.owner == owner.id:
        return False
    with ledger.read() as records:
        is_known = _is_known(records, layer, receipt)
    is_anothers = _is_anothers(receipt, store, owner)
    if not is_known or (is_anothers and not take_over):
        return False

    receipt.owner, receipt.predecessors = owner.id, owner.home.inherited
    receipt.store = _place_digest(store, owner.id)
    store.publish_text(receipt.model_dump_json(), receipt_of(layer), confirm)
    return is_anothers


def ledger_named_by(store: Store, layers: Iterable[str]) -> Path | None:
    """Return the SQLite ledger that these layers' receipts name, if they are of stored format 2."""
    receipts = (_read(store, layer) for layer in layers)
    return next((each.ledger_file for each in receipts if each and each.ledger_file), None)


def require_ours(
    store: Store, ledger: Ledger, exports: Sequence[Export], inputs: Iterable[str]
) -> None:
    """Refuse to go on if the files of the exports' layer, or its inputs, are not this ledger's."""
    layer, owner = exports[0].layer, ledger.owner
    # Receipts are read before the ledger, or another step's publication would look unknown.
    receipts = {name: found for name in (*inputs, layer) if (found := _read(store, name))}
    with ledger.read() as records:
        known = {name for name, each in receipts.items() if _is_known(records, name, each)}
        snapshot = records.snapshot([layer])

    for name, receipt in receipts.items():
        if name in known or owner.home.copy_of or owner.id in receipt.predecessors:
            _require_own_receipt(store, owner, receipt)

    strangers = [
        file for name in receipts.keys() - known for file in _present(store, receipts[name].files)
    ]
    progress = snapshot.progress.get(layer) or Progress(layer=layer, exports={}, staging=[])
    listed = receipts[layer].files if layer in receipts else []
    unwritten = [e.file for e in exports if e.file and e.target not in progress.exports]
    strangers += _present(store, [file for file in unwritten if file not in listed])

    versions = f"versions/{layer}"
    is_new = layer not in snapshot.validated and not progress.staging
    if is_new and store.holds(versions) and any((store.archive / versions).iterdir()):
        strangers.append(store.shown(versions))

    if strangers := sorted(strangers):
        raise ConfigError(
            f"The ledger has no record of {strangers[0]} as it is now, so that was left alone. If "
            "the ledger is an older copy or was lost, going on could bring back a recalled "
            "version, so restore the newest ledger. If there is no newer ledger, take any bad "
            f"delivery out of its source, and move away {', '.join(strangers)}. After a change of "
            "`ledger`, copy the old ledger with `spatial-assets move`. If the file is your own or "
            "another project's, give this project a `store` and an `archive` of its own."
        )


def require_owner(store: Store, ledger: Ledger, layer: str) -> None:
    """Raise `ConfigError` if another ledger has signed the layer's files in the store."""
    if receipt := _read(store, layer):
        _require_own_receipt(store, ledger.owner, receipt)


def _require_own_receipt(store: Store, owner: Owner, receipt: Receipt) -> None:
    if not (_is_anothers(receipt, store, owner) and _present(store, receipt.files)):
        return
    raise ConfigError(
        f"{shown(store.published)} is another project's store, so it was left alone. "
        f"{owner.copy_notice}"
        "Give this project a `store` and an `archive` of its own. After `spatial-assets move`, "
        "use only the new ledger. If this project replaces the other for good, "
        "`spatial-assets take-over` makes it the owner."
    )


def _place_digest(store: Store, owner_id: str) -> str:
    return digest([owner_id, resolved(store.published)])


def _is_anothers(receipt: Receipt, store: Store, owner: Owner) -> bool:
    """Whether another ledger signed the receipt, and did so in the place where the store lies."""
    here = _place_digest(store, receipt.owner) if receipt.owner else resolved(store.published)
    return receipt.store == here and not owner.has_signed(receipt.owner)


def _read(store: Store, layer: str) -> Receipt | None:
    with suppress(FileNotFoundError, ValidationError):
        return Receipt.model_validate_json((store.published / receipt_of(layer)).read_bytes())
    return None


def _is_known(records: Records, layer: str, receipt: Receipt) -> bool:
    """Whether the ledger has the publication and the decision that the receipt names."""
    published = Publication.published_at == receipt.published_at
    decided = Decision.decided_at == receipt.decided_at
    if records.latest(Publication, layer, published) is None:
        return False
    return receipt.decided_at is None or records.latest(Decision, layer, decided) is not None


def _present(store: Store, files: list[str]) -> list[str]:
    """Return the paths, as a message shows them, of the named files that are in the store."""
    stamps = store.stamps(files) if files else []
    return [shown(store.published / f) for f, stamp in zip(files, stamps, strict=True) if stamp]
