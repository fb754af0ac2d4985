"""Keep a ledger from writing over files that it did not write.

A layer's receipt in the store names the ledger entries that its files stand for. A ledger that
lacks them was lost, is older than the store, or is another project's.
"""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

from resources.errors import ConfigError
from resources.ledger.records import Records
from resources.ledger.tables import Decision, Publication
from resources.store import receipt_of, shown
from spatial_assets.lifecycle.step import Step

_CURE = (
    "If it is another project's or your own, give this project a `store` and an `archive` of its "
    "own. Otherwise restore the newest ledger; or repeat any recall that this one lacks, delete "
    "{}, and run again."
)


def begin(step: Step) -> None:
    """Count the attempt, unless the store knows more of this layer or its inputs than we do."""
    receipts = {name: _read(step, name) for name in step.lineage.order}
    with step.write() as records:
        records.progress(step.name).attempts += 1
        unknown = [
            n for n, receipt in receipts.items() if receipt and not _is_known(records, n, receipt)
        ]
    for name in unknown:
        if files := _present(step, receipts[name]["files"]):
            raise ConfigError(
                f"The ledger does not know of {files[0]}, so nothing was changed: it could bring "
                f"back a recalled version. {_CURE.format(', '.join(files))}"
            )
    ours = receipts[step.name].get("files", []) if step.name not in unknown else []
    written = step.ledger.progress[step.name].exports
    exports = step.project.exports[step.name]
    strangers = [
        e.file for e in exports if e.file and e.file not in ours and e.target not in written
    ]
    files = _present(step, strangers) + _unknown_versions(step)
    if files:
        raise ConfigError(
            f"The ledger has no record of writing {files[0]}, so it is left as it is. "
            f"{_CURE.format(', '.join(files))}"
        )


def write(step: Step) -> str | None:
    """Bring the receipt up to date, and return its stamp."""
    name, file = step.name, receipt_of(step.name)
    if published := step.ledger.published.get(name):
        decided = step.ledger.decided.get(name)
        receipt = {
            "version": published.version,
            "published_at": published.published_at.isoformat(),
            "decided_at": decided.decided_at.isoformat() if decided else None,
            "files": [export.file for export in step.project.exports[name] if export.file],
        }
        if receipt != _read(step, name):
            (step.scratch / file).write_text(json.dumps(receipt))
            step.confirm_lock()
            step.store.publish(step.scratch / file, file, move=True)
    return step.store.stamps([file])[0]


def _read(step: Step, layer: str) -> dict[str, Any]:
    with suppress(
        FileNotFoundError, ValueError
    ):  # without one, only the ledger's own record counts
        return dict(json.loads((step.store.published / receipt_of(layer)).read_bytes()))
    return {}


def _is_known(records: Records, layer: str, receipt: dict[str, Any]) -> bool:
    published_at = datetime.fromisoformat(receipt["published_at"])
    if not records.latest(Publication, layer, Publication.published_at == published_at):
        return False
    decided_at = receipt["decided_at"] and datetime.fromisoformat(receipt["decided_at"])
    return not decided_at or bool(
        records.latest(Decision, layer, Decision.decided_at == decided_at)
    )


def _present(step: Step, files: list[str]) -> list[str]:
    stamps = step.store.stamps(files) if files else []
    return [
        shown(step.store.published / f) for f, stamp in zip(files, stamps, strict=True) if stamp
    ]


def _unknown_versions(step: Step) -> list[str]:
    if step.name in step.ledger.validated or step.ledger.progress[step.name].staging:
        return []
    key = f"versions/{step.name}"
    is_filled = step.store.holds(key) and any((step.store.archive / key).iterdir())
    return [step.store.shown(key)] if is_filled else []
