"""The one way by which new bytes become a version's files."""

from spatial_assets.gate.validation import Validation
from spatial_assets.pipeline.step import Step
from spatial_assets.resources.ledger.tables import Version


def archive_version(step: Step, validation: Validation, version: Version) -> None:
    """Move the files that the gate has just passed into the archive, as this version's.

    `version` gets their checksums, for the caller to enter in the ledger.
    """
    assert not validation.has_certain_failure
    folder = validation.folder
    present = {
        name: each for name, each in validation.checksums.items() if (folder / name).exists()
    }
    version.checksums = (version.checksums or {}) | present
    if version.file_name in present:
        version.size = (folder / version.file_name).stat().st_size
    step.archive.add(step.name, validation.folder, version.folder)
