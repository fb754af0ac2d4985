"""Keep a ledger from writing over files that it did not write.

A layer's receipt in the store names the ledger entries that its files stand for. A ledger that
lacks them was lost, is older than the store, or is another project's.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from resources.errors import ConfigError
from resources.exports.base import Export
from resources.ledger.ledger import Ledger
from resources.ledger.records import Records
from resources.ledger.snapshot import LedgerSnapshot
from resources.ledger.tables import Decision, Publication
from resources.store import Store, receipt_of, resolved, shown


class Receipt(BaseModel):
    version: str
    published_at: datetime
    decided_at: datetime | None
    files: list[str]
    ledger_file: Path | None
    store: str
    """These two tell a copy of a project, which has the same entries, from one that has moved."""


def write_receipt(
    store: Store,
    ledger: LedgerSnapshot,
    ledger_file: Path | None,
    exports: Sequence[Export],
    scratch: Path,
) -> str | None:
    """Bring the receipt of the exports' layer up to date, and return its stamp."""
    layer = exports[0].layer
    file = receipt_of(layer)
    if published := ledger.published.get(layer):
        decided = ledger.decided.get(layer)
        receipt = Receipt(
            version=published.version,
            published_at=published.published_at,
            decided_at=decided.decided_at if decided else None,
            files=[export.file for export in exports if export.file],
            ledger_file=ledger_file,
            store=resolved(store.published),
        )
        if receipt != _read(store, layer):
            (scratch / file).write_text(receipt.model_dump_json())
            store.publish(scratch / file, file, move=True)
    return store.stamps([file])[0]


def require_ours(
    store: Store, ledger: Ledger, exports: Sequence[Export], inputs: Iterable[str]
) -> None:
    """Stop if the store knows more than the ledger does of the exports' layer or its inputs."""
    layer = exports[0].layer
    # Read before the ledger, or another step's publication would look unknown.
    receipts = {name: found for name in (*inputs, layer) if (found := _read(store, name))}
    with ledger.read() as records:
        known = {name for name, each in receipts.items() if _is_known(records, name, each)}
        snapshot = records.snapshot([layer])
    for receipt in receipts.values():
        if _is_anothers(receipt, store, ledger.file) and _present(store, receipt.files):
            raise ConfigError(
                f"{shown(store.published)} is another project's store, whose ledger is "
                f"{receipt.ledger_file}. Give this one a `store` and an `archive` of its own. If "
                "it is the same project with another `ledger`, `spatial-assets move` hands the "
                "store over, and only the new ledger is used from then on."
            )
    strangers = [
        file for name in receipts.keys() - known for file in _present(store, receipts[name].files)
    ]
    progress = snapshot.progress[layer]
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
            "it is your own or another project's, give this project a `store` and an `archive` of "
            "its own. If the ledger was lost or is an older copy, going on could bring back a "
            "recalled version: restore the newest ledger, or after a change of `ledger`, copy it "
            "with `spatial-assets move`. Failing that, take any bad delivery out "
            f"of its source, and move away {', '.join(strangers)}."
        )


def _is_anothers(receipt: Receipt, store: Store, ours: Path | None) -> bool:
    theirs = receipt.ledger_file
    if ours is None or theirs is None or receipt.store != resolved(store.published):
        return False
    return os.path.exists(theirs) and not theirs.samefile(ours)  # noqa: PTH110 - it may be barred


def _read(store: Store, layer: str) -> Receipt | None:
    with suppress(FileNotFoundError, ValidationError):
        return Receipt.model_validate_json((store.published / receipt_of(layer)).read_bytes())
    return None


def _is_known(records: Records, layer: str, receipt: Receipt) -> bool:
    published = Publication.published_at == receipt.published_at
    decided = Decision.decided_at == receipt.decided_at
    if records.latest(Publication, layer, published) is None:
        return False
    return receipt.decided_at is None or records.latest(Decision, layer, decided) is not None


def _present(store: Store, files: list[str]) -> list[str]:
    stamps = store.stamps(files) if files else []
    return [shown(store.published / f) for f, stamp in zip(files, stamps, strict=True) if stamp]
