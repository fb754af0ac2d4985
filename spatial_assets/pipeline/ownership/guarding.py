"""Refuse to work for a ledger that is not this project's to change, or take that ledger over.

A ledger in Postgres, or at an absolute path, comes along when someone clones `layers.yaml`. The
clone would publish its own test data as the ledger's next version. So the ledger remembers where
its archive lies, and a project with another archive is refused.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from spatial_assets.pipeline.ownership.renaming import take_over_histories
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.errors import ConfigError, ServiceError
from spatial_assets.resources.ledger.tables import Home
from spatial_assets.resources.publishing.receipts import require_ours, require_owner, sign_receipt
from spatial_assets.resources.storage.git import keep_out_of_git
from spatial_assets.resources.storage.store import (
    resolved,
    shown,
    storage_failures,
)


def require_own_ledger(project: Project) -> None:
    """Refuse if the ledger's archive is another project's, and otherwise note where it now lies."""
    keep_out_of_git(project.state_folder, ["*"])
    recorded = _recorded_archive(project)
    if recorded == resolved(project.store.archive):
        return
    if not is_another_projects_ledger(project):
        claim_ledger(project)
        return

    theirs = f"whose archive is {recorded}" if recorded else "which has an archive elsewhere"
    raise ConfigError(
        f"The ledger is another project's, {theirs}, so nothing was changed. This project's "
        f"archive is {shown(project.store.archive)}. Give this project a `ledger`, a `store` and "
        "a `postgis` of its own. If this project replaces the other for good, run "
        "`spatial-assets take-over` to make it the owner."
    )


def take_over(project: Project, layers: Sequence[str]) -> Iterator[str]:
    """Take over these layers, or all if none is named, and yield a sentence on each change.

    No row or file is replaced until the next run.

    Raises:
        ConfigError: The store has files that the ledger knows nothing of, and so cannot take over.
    """
    for name in layers:
        project.layer(name)
    if is_another_projects_ledger(project):
        claim_ledger(project)
        yield "Took over the ledger."

    store, names = project.store, layers or [*project.config.layers]
    for name in names:
        with storage_failures(store.published), project.ledger.lock(name) as confirm:
            if sign_receipt(store, project.ledger, name, confirm, take_over=True):
                yield f"{name}: took over its files in {shown(store.published)}."
            for export in project.exports[name]:
                if export.take_over():
                    yield f"{name}: took over {export.title}."

    with storage_failures(store.published):
        for name in names:
            require_ours(store, project.ledger, project.exports[name], inputs=())


def require_right_to_decide(project: Project, name: str) -> None:
    """Refuse a decision that could never take effect, as in the old ledger after a `move`."""
    project.layer(name)
    # A recall must be recorded even while the store or the archive is out of reach.
    with suppress(ServiceError), storage_failures(project.store.published):
        require_own_ledger(project)
        take_over_histories(project)
        require_owner(project.store, project.ledger, name)


def claim_ledger(project: Project) -> None:
    """Record this project's archive as the ledger's."""
    home_id = project.ledger.owner.home.id
    with project.ledger.write() as records:
        records.whole(Home, home_id).archive = resolved(project.store.archive)


def _recorded_archive(project: Project) -> str | None:
    home_id = project.ledger.owner.home.id
    with project.ledger.read() as records:
        return records.whole(Home, home_id).archive


def is_another_projects_ledger(project: Project) -> bool:
    """Whether the ledger's versions lie in another archive than this project's."""
    recorded, archive = _recorded_archive(project), project.store.archive
    if recorded == resolved(archive) or (recorded is None and project.ledger.file):
        return False
    served = project.ledger.snapshot().served.values()
    if not served:
        return False

    # If the archive has only moved, or is mounted at another path, then the versions are in this
    # project's archive, and the recorded path no longer holds a separate copy.
    with storage_failures(archive):
        is_here = any((archive / version.folder).exists() for version in served)
    if not is_here:
        return True
    if recorded is None or not isinstance(archive, Path):
        return False
    # Path.exists raises in a folder that this user may not enter.
    is_still_there = os.path.exists(f"{recorded}/versions")  # noqa: PTH110
    return is_still_there and not archive.samefile(recorded)
