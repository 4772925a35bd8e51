"""Writing a newly fitted bundle. It is switched in by its link, so a rollback can undo it."""

import os
from collections.abc import Mapping
from pathlib import Path

from edge_agent.core.errors import BundleError
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.forecasting.models.manifest import FILES, MANIFEST, Manifest
from edge_agent.storage.bundles import promote, read_record


def check_writable(out: Path) -> None:
    """Refuse, before any training, a path whose contents would be lost."""
    if out.exists() and (not out.is_dir() or {each.name for each in out.iterdir()} - set(FILES)):
        raise BundleError(f"{out} holds something other than a bundle; give --out a new folder")
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.absolute().parent, os.W_OK):
        raise BundleError(
            f"{out.absolute().parent} is not writable; give --out a folder that this user may create"
        )
    read_record(out.absolute())  # a damaged one would stop the switch


def write_bundle(out: Path, files: Mapping[str, bytes]) -> None:
    """`out` becomes a link to the new bundle. What it was before is kept as an earlier version."""
    check_writable(out)
    version = Manifest.model_validate_json(files[MANIFEST]).version
    link = Path(os.path.abspath(out))  # noqa: PTH100, since resolve() would follow the link
    promote(link, files, version, verify=load_bundle)
