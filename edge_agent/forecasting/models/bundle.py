"""A trained model as a folder: a manifest, an ONNX network, LightGBM text and perhaps a building model."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import BundleError, UserError
from edge_agent.core.schema import explain
from edge_agent.forecasting.models.manifest import BOOSTER, BUILDING, MANIFEST, NETWORK, Manifest
from edge_agent.forecasting.models.runtime import Booster, Network

MAX_FILE_BYTES = 16 * 2**20
REMEDY = "copy the bundle again, or make a new one with `edge-train fit`"


@dataclass(frozen=True, eq=False)
class Bundle:
    manifest: Manifest
    network: Network
    booster: Booster | None
    building_json: bytes | None = None

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.manifest.timezone, self.manifest.country)


def load_bundle(path: Path) -> Bundle:
    """Read and verify a bundle, or raise BundleError."""
    folder = path.resolve()  # a symlink may be switched while the files are read
    try:
        manifest = Manifest.model_validate_json(read_file(folder / MANIFEST))
    except ValidationError as error:
        raise BundleError(f"{path / MANIFEST}: {explain(error)}; {REMEDY}") from None
    if manifest.version != manifest.own_version:
        raise BundleError(f"{path / MANIFEST} was damaged or edited after training; {REMEDY}")
    files: dict[str, bytes] = {name: read_file(folder / name) for name in manifest.hashes}
    for name, digest in manifest.hashes.items():
        if hashlib.sha256(files[name]).hexdigest() != digest:
            raise BundleError(f"{path / name} is damaged, as its hash differs from the manifest's; {REMEDY}")
    try:
        booster = Booster(files[BOOSTER].decode()) if BOOSTER in files else None
        return Bundle(manifest, Network(files[NETWORK]), booster, files.get(BUILDING))
    except UserError as error:
        raise BundleError(f"{path}: {error}") from None
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise BundleError(f"{path}: its models cannot be loaded ({error}); {REMEDY}") from None


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise BundleError(f"{path} is missing; name a folder that `edge-train fit` wrote")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BundleError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MB; {REMEDY}")
        return path.read_bytes()
    except OSError as error:
        raise BundleError(f"{path}: {error.strerror}; let this user read it") from None
