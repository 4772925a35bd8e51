"""Writes a bundle so that a daemon watching its path never reads half of one."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from edge_agent.core.errors import BundleError
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.forecasting.models.manifest import BOOSTER, MANIFEST, NETWORK


def check_writable(out: Path) -> None:
    """Refuse, before any training, a path whose contents would be lost."""
    if out.exists() and (
        not out.is_dir() or {each.name for each in out.iterdir()} - {MANIFEST, NETWORK, BOOSTER}
    ):
        raise BundleError(f"{out} holds something other than a bundle; give --out a new folder")
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.absolute().parent, os.W_OK):
        raise BundleError(
            f"{out.absolute().parent} is not writable; give --out a folder that this user may create"
        )


def write_bundle(out: Path, files: Mapping[str, bytes]) -> None:
    """A bundle already at `out` is replaced. If `out` is a symlink, what it points to is left alone."""
    check_writable(out)
    out = Path(os.path.abspath(out))  # noqa: PTH100, since resolve() would follow the symlink
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        staged, former = Path(scratch, "new"), Path(scratch, "old")
        staged.mkdir()
        for name, content in files.items():
            with (staged / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        load_bundle(staged)
        if out.exists() or out.is_symlink():
            out.rename(former)
        staged.rename(out)
